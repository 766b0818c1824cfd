"""A report in words: the same sections and tables for the terminal and the console."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cemnode.evaluation.figures.cohort import Grouping
from cemnode.evaluation.figures.report import Report
from cemnode.evaluation.intervals import Estimate, in_words

LEFT_OUT = {
    "withdrawn": "withdrawn",
    "pending": "a correction is pending",
    "other_detector": "scored by another detector",
    "learned_from": "the detector learned from the patient",
    "skipped": "no view that the models can assess",
    "failed": "could not be analysed",
}
GROUPINGS = {
    Grouping.SCANNER: "scanner",
    Grouping.MONTH: "month",
    Grouping.BPE: "the node's BPE",
    Grouping.READERS_BPE: "the readers' BPE",
}
CALLS = {"marked": "Marked", "unmarked": "Not marked"}
OUTCOMES = {"malignant": "Cancer", "benign": "Benign", "normal": "Normal", "unknown": "No outcome"}
ACCURACY = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "auroc": "AUROC",
}
_AGREEMENT = {
    "kappa": "Quadratic kappa",
    "within_one_grade": "Within one grade",
    "balanced_accuracy": "Balanced accuracy",
    "high_sensitivity": "Sensitivity for high",
    "high_specificity": "Specificity for high",
}
_PAIRED = ("sensitivity", "specificity")


@dataclass(frozen=True)
class Table:
    """Cells are plain text, and may have a second line."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    grouping: Grouping | None = None  # if the first cell of each row names a subgroup


@dataclass(frozen=True)
class Section:
    """A heading over paragraphs and tables, with the names of the plots that go with them."""

    title: str
    parts: Sequence[str | Table]
    plots: Sequence[str] = ()
    shadow: str = ""  # the name of the shadow that it is about


def model_in_words(model: Mapping[str, Any]) -> str:
    """Such as `released 2, threshold 0.15 (ID 1f0c55aa)`."""
    threshold = "" if model["threshold"] is None else f", threshold {model['threshold']:g}"
    return f"{model['name']} {model['version']}{threshold} (ID {model['id']})"


def scope_in_words(report: Report) -> str:
    """The exams that were selected."""
    selection = report["selection"]
    words = [f"{word} {selection[word]}" for word in ("from", "to") if selection[word]]
    if selection["group"]:
        grouping, name = selection["group"]
        words.append(f"where {GROUPINGS[grouping]} is {name}")
    return " ".join(["Exams", *words]) if words else "All exams"


def sections(report: Report) -> Iterator[Section]:
    """Those that have something to show."""
    yield Section("Flow of exams", list(_flow(report)), ["flow"])
    if not report["models"]["detector"]:
        return
    yield Section("Against the outcomes", list(_outcomes(report)), ["roc"])
    if report["readers"] or report["lesions"]:
        yield Section("Against the readers", list(_readers(report)))
    yield Section("BPE", list(_bpe(report)), ["bpe"])
    for grouping, words in GROUPINGS.items():
        if groups := report["subgroups"][grouping]:
            yield Section(f"By {words}", [_subgroups(groups, grouping)], [f"by-{grouping}"])
    for name, shadow in report["shadows"].items():
        yield Section(f"Shadow {name}", list(_shadow(shadow)), [f"shadow-{name}"], name)


def disagreements(listed: Sequence[Mapping[str, Any]]) -> Table:
    """A row for each breast of a shadow's list, whose first cell is the Study Instance UID."""
    rows = [
        [
            *(line[key] for key in ("study_uid", "day", "side")),
            OUTCOMES[line["outcome"] or "unknown"],
            *(_opinion(line[key]) for key in ("live", "shadow")),
        ]
        for line in listed
    ]
    return Table(["Study", "Date", "Side", "Outcome", "Live", "Shadow"], rows)


def _opinion(opinion: Mapping[str, Any] | None) -> str:
    if not opinion:
        return "not assessed"
    call = "a mark" if opinion["marked"] else "no mark"
    return f"{call}, score {opinion['score']:.2f}, BPE {opinion['bpe']}"


def _cell(figure: Estimate, sign: str = "") -> str:
    if figure["value"] is None or figure["interval"] is None:
        return "undefined"
    count = f", {figure['count']} of {figure['total']}" if "count" in figure else ""
    low, high = figure["interval"]
    return f"{figure['value']:{sign}.2f}{count}\n({low:{sign}.2f} to {high:{sign}.2f})"


def _flow(report: Report) -> Iterator[str | Table]:
    flow = report["flow"]
    breasts = flow["breasts"]
    exams = [
        ["Kept", flow["exams"]],
        *([f"Left out: {words}", flow["left_out"][key]] for key, words in LEFT_OUT.items()),
        ["Analysed", flow["analysed"]],
        ["Analysed, with an outcome", flow["with_outcome"]],
        ["Analysed, with a review", flow["reviewed"]],
    ]
    yield Table(["Exams", "Count"], exams)
    yield (
        f"Patients analysed: {flow['patients']}. Breasts assessed: {breasts['assessed']}, of which "
        f"{breasts['partly_assessed']} had a view refused. Not assessed: "
        f"{breasts['not_assessed']}. Not imaged: {breasts['not_imaged']}."
    )
    rows = [
        [words, *(breasts[key][outcome] for outcome in OUTCOMES)] for key, words in CALLS.items()
    ]
    yield Table(["Assessed", *OUTCOMES.values()], rows)
    if refused := flow["refused_views"]:
        causes = ", ".join(f"{code.replace('_', ' ')} ({n})" for code, n in refused.items())
        yield f"Views that were refused: {causes}."


def _outcomes(report: Report) -> Iterator[str | Table]:
    flow = report["flow"]
    yield (
        f"Detector: {model_in_words(report['models']['detector'])}. A breast is positive if it "
        "has a mark. Breasts without an outcome do not count here."
    )
    if any((counts := report["confusion"]).values()):
        rows = [
            ["Marked", counts["true_positives"], counts["false_positives"]],
            ["Not marked", counts["false_negatives"], counts["true_negatives"]],
        ]
        yield Table(["Breasts", "Cancer", "No cancer"], rows)
        figures = [[words, in_words(report["accuracy"][key])] for key, words in ACCURACY.items()]
        yield Table(["Figure", "Value (95% interval)"], figures)
    else:
        yield "No assessed breast has an outcome yet; cemnode outcomes import reads them."
    if lost := flow["cancers_not_assessed"]:
        yield (
            f"Breasts with a cancer that were not assessed: {lost}. If they count as missed, "
            f"sensitivity is {in_words(flow['sensitivity_with_unassessed'])}."
        )


def _readers(report: Report) -> Iterator[str | Table]:
    readers = list(report["readers"].items())
    rules = (
        "A reader's blind BI-RADS is positive if it is 0, or 4 and above. The node is judged on "
        "the same breasts as each reader."
    )
    if len(readers) > 1:
        readers.append(("Most readers", report["majority"]))
        rules += ' "Most readers" is positive on a tie.'
    yield rules
    yield Table(
        ["Breasts positive for", "Both", "The node only", "The reader only", "Neither"],
        [[name, *figures["suspicious"].values()] for name, figures in readers],
    )
    for key in _PAIRED:
        rows = [
            [name, _cell(f["node"][key]), _cell(f["reader"][key]), _cell(f["difference"][key], "+")]
            for name, f in readers
            if f["node"][key]["total"]
        ]
        if rows:
            yield Table([ACCURACY[key], "Node", "Reader", "Node minus reader"], rows)
    if report["lesions"]:
        yield Table(
            ["Second step", "Exams", "Lesions accepted", "Lesions rejected", "Boxes drawn"],
            [[name, *counts.values()] for name, counts in report["lesions"].items()],
        )


def _bpe(report: Report) -> Iterator[str | Table]:
    bpe = report["bpe"]
    yield (
        f"Classifier: {model_in_words(report['models']['bpe'])}. It counts for {bpe['exams']} of "
        f"the {report['flow']['exams']} exams: those that it graded, of patients that it never "
        "learned from. High BPE is moderate or marked."
    )
    if not bpe["readers"]:
        yield "No breast of these has a blind reading yet."
        return
    references = [
        ("Consensus", bpe["consensus"]),
        ("Consensus, without cancers", bpe["consensus_without_cancer"]),
        *bpe["readers"].items(),
    ]
    yield Table(
        ["The node against", "Breasts", *_AGREEMENT.values()],
        [[name, f["breasts"], *(_cell(f[key]) for key in _AGREEMENT)] for name, f in references],
    )
    if pairs := bpe["between_readers"]:
        rows = [[names, kappa["total"], in_words(kappa, 2)] for names, kappa in pairs.items()]
        yield Table(["Between readers", "Breasts", _AGREEMENT["kappa"]], rows)


def _subgroups(groups: Mapping[str, Any], grouping: Grouping) -> Table:
    header = ["Group", "Exams", *ACCURACY.values()]
    rows = [
        [name, figures["exams"], *(_cell(figures["accuracy"][key]) for key in ACCURACY)]
        for name, figures in groups.items()
    ]
    if grouping in (Grouping.SCANNER, Grouping.MONTH):  # within one grade, kappa means nothing
        header.append("BPE kappa")
        for row, figures in zip(rows, groups.values(), strict=True):
            row.append(_cell(figures["bpe_kappa"]))
    return Table(header, rows, grouping)


def _shadow(shadow: Mapping[str, Any]) -> Iterator[str | Table]:
    found = shadow["detection"]
    graded = shadow["bpe"]
    if not (found["is_other_model"] or graded["is_other_model"]):
        yield "It has the same bundles as the live node."
        return
    rows = []
    if found["is_other_model"]:
        marked = found["marked"]
        yield (
            f"Detector: {_pairing(found)} Both mark {marked['both']} breasts, the live one alone "
            f"{marked['live_only']}, and the shadow alone {marked['shadow_only']}."
        )
        for key, difference in found["difference"].items():
            figures = (found[each]["accuracy"][key] for each in ("live", "shadow"))
            rows.append([ACCURACY[key], *map(_cell, figures), _cell(difference, "+")])
    if graded["is_other_model"]:
        kappa = in_words(graded["kappa_between"], 2)
        yield f"Classifier: {_pairing(graded)} Kappa between the two is {kappa}."
        kappas = (_cell(graded[each]["kappa"]) for each in ("live", "shadow"))
        rows.append(["BPE kappa", *kappas, _cell(graded["difference"]["kappa"], "+")])
    if found["breasts"] or graded["breasts"]:
        yield Table(["Figure", "Live", "Shadow", "Shadow minus live"], rows)
    if lost := found["cancers_not_assessed"]:
        yield f"Breasts with a cancer that only the live node assessed: {lost}."
    yield f"Breasts on which they disagree: {shadow['disagreement_count']}."


def _pairing(pairing: Mapping[str, Any]) -> str:
    left_out = pairing["left_out"]
    return (
        f"{model_in_words(pairing['model'])}, on {pairing['breasts']} breasts. Left out: "
        f"{left_out['learned_from']} of patients that it learned from, {left_out['not_run']} that "
        f"it has not run on, and {left_out['not_assessed']} that it could not assess."
    )
