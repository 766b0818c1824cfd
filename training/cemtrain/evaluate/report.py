"""An evaluation as `results.json`, CSV files and one self-contained `report.html`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from cemnode.analysis.results import BPE_LEVELS, NOTICE
from cemtrain.data.dataset import CaseSet
from cemtrain.evaluate.bpe import plots as bpe_plots
from cemtrain.evaluate.bpe import summary as bpe_summary
from cemtrain.evaluate.case_tables import CASE_FILES, case_files
from cemtrain.evaluate.cohort import cohort_table
from cemtrain.evaluate.detector import at_threshold
from cemtrain.evaluate.detector import summary as detector_summary
from cemtrain.evaluate.detector.galleries import galleries
from cemtrain.evaluate.detector.plots import curves
from cemtrain.evaluate.figures import figure_table, headline_markdown
from cemtrain.evaluate.predictions import Detection, Grading
from cemtrain.evaluate.sections import Section
from cemtrain.output_folder import OutputFolder
from cemtrain.pages import Table, markdown, render

AGAINST = "against-"  # begins the names of the other bundle's CSV files
REPORT_FILES = ("results.json", "report.html", *CASE_FILES, *(AGAINST + n for n in CASE_FILES))
REPORTED_TITLE = "What the node would have reported"
MODEL_LABELLED = "The project's grades for CDD-CESM are model-labelled: one model read each thrice."
FURTHER_TITLES = {
    "comparison": "Against the other bundle, on the same views",
    "members": "The ensemble and its members",
    "stress": "Under stress",
}


@dataclass(frozen=True)
class Evaluation:
    """The predictions of one evaluation, and a sentence on how they were made."""

    method: str
    detections: Sequence[Detection]  # also of cases without labels, which no figure counts
    gradings: Sequence[Grading]
    tables: Mapping[str, Table]  # further ones, by their key in FURTHER_TITLES
    members: Mapping[str, Sequence[Detection]] = field(default_factory=dict)  # of an ensemble
    classifier: bpe_plots.Classifier | None = None
    against: "Evaluation | None" = None

    @property
    def labelled_detections(self) -> list[Detection]:
        """Those of the cases that have a pathology."""
        return _labelled(self.detections)

    @property
    def labelled_members(self) -> dict[str, list[Detection]]:
        """The same for each member of an ensemble."""
        return {name: _labelled(own) for name, own in self.members.items()}

    @property
    def labelled_gradings(self) -> list[Grading]:
        """Those of the cases that have a BPE reading."""
        return [each for each in self.gradings if each.case.bpe_readings]


def write_evaluation(out: Path, dataset: CaseSet, evaluation: Evaluation) -> dict[str, Any]:
    """Write `REPORT_FILES` into `out`, and return what `results.json` holds."""
    results = _results(dataset, evaluation)
    page = render("report.html", results | {"sections": _sections(results, dataset, evaluation)})
    files = {
        "results.json": to_json(results, indent=2, inf_nan_mode="null") + b"\n",
        "report.html": page.encode(),
        **case_files(evaluation.detections, evaluation.gradings),
    }
    if other := evaluation.against:
        theirs = case_files(other.detections, other.gradings)
        files |= {AGAINST + name: content for name, content in theirs.items()}
    folder = OutputFolder(out, is_private=True)  # the page shows patients' pictures
    folder.check(REPORT_FILES)
    for name in set(REPORT_FILES) - files.keys():  # an earlier evaluation's would mislead
        (out / name).unlink(missing_ok=True)
    folder.write(files)
    return results


def as_markdown(results: dict[str, Any]) -> str:
    """The headline figures, for the terminal."""
    parts = [f"{NOTICE} {results['method']}"]
    if "at_threshold" in results:
        parts += [f"## {REPORTED_TITLE}", markdown(results["at_threshold"])]
    for task, title in (("detection", "Detection"), ("bpe", "BPE")):
        if task in results:
            parts += [f"## {title}", headline_markdown(results[task])]
    for key in filter(results.get, FURTHER_TITLES):
        parts += [f"## {FURTHER_TITLES[key]}", markdown(results[key])]
    return "\n\n".join(parts)


def _labelled(detections: Sequence[Detection]) -> list[Detection]:
    return [each for each in detections if each.case.pathology]


def _results(dataset: CaseSet, evaluation: Evaluation) -> dict[str, Any]:
    detections = evaluation.labelled_detections
    gradings = evaluation.labelled_gradings
    scored = {each.case.name for each in detections} | {each.case.name for each in gradings}
    cases = [case for case in dataset.cases if case.name in scored]
    results: dict[str, Any] = {"notice": NOTICE, "method": evaluation.method}
    results["folds"] = sorted({case.fold for case in cases})
    if detections:
        if detections[0].threshold is not None:
            results["at_threshold"] = at_threshold.as_reported(detections)
        results["detection"] = detector_summary.summarise(detections)
        results["radiologists"] = at_threshold.radiologists(detections)
        if evaluation.members:
            models = evaluation.labelled_members | {"ensemble": detections}
            results["members"] = detector_summary.by_model(models)
    if gradings:
        results["bpe"] = bpe_summary.summarise(gradings, dataset)
    return results | dict(evaluation.tables) | {"cohort": cohort_table(dataset, cases)}


def _sections(
    results: dict[str, Any], dataset: CaseSet, evaluation: Evaluation
) -> Iterator[Section]:
    if "at_threshold" in results:
        note = "A finding is a mark if its score reaches the threshold."
        yield Section(REPORTED_TITLE, note, results["at_threshold"])
        yield from galleries(evaluation.labelled_detections, dataset)
    if "detection" in results:
        yield from _detector_sections(results, evaluation)
    if "bpe" in results:
        yield from _bpe_sections(results["bpe"], dataset, evaluation)
    for key in filter(results.get, FURTHER_TITLES):
        yield Section(FURTHER_TITLES[key], table=results[key])
    note = "A patient or breast counts under its worst finding. Spreads are mean ± SD (range)."
    yield Section("Cohort", note, results["cohort"])


def _detector_sections(results: dict[str, Any], evaluation: Evaluation) -> Iterator[Section]:
    found = results["detection"]
    yield Section("Detection", table=figure_table({"all": found, **found["subgroups"]}))
    members = evaluation.labelled_members
    other = evaluation.against.labelled_detections if evaluation.against else []
    figure = curves(evaluation.labelled_detections, members, other, results["radiologists"])
    yield Section("Curves", figure=figure)
    if results["radiologists"]:
        note = "Radiologists see more than the model, and their category often decides on a biopsy."
        yield Section("Against the radiologists", note, results["radiologists"])
    if found["by_iou"]:
        yield Section("By the overlap that finds a cancer", table=found["by_iou"])


def _bpe_sections(
    results: dict[str, Any], dataset: CaseSet, evaluation: Evaluation
) -> Iterator[Section]:
    note = "Lesions leak into the readings, so the chief figures leave malignant images out."
    yield Section("BPE", note, figure_table({"Value": results}))
    confusion = zip(BPE_LEVELS, results["confusion_non_malignant"], strict=True)
    yield Section(
        "Consensus (rows) against the model's grade",
        "The table counts non-malignant images. The picture is of all images.",
        {level: dict(zip(BPE_LEVELS, counts, strict=True)) for level, counts in confusion},
        bpe_plots.confusion_figure([results["confusion"]]),
    )
    yield Section("BPE by lesion", table=figure_table(results["subgroups"]))
    lengths = results["texture_length_mm"]
    by_grade = {
        level: {"One-vs-rest AUC": auc, "Median texture length in mm": lengths.get(level)}
        for level, auc in results["one_vs_rest_auc"].items()
    }
    yield Section("BPE by grade", table=by_grade)
    if results["kappa_between_readings"]:
        note = "" if dataset.is_cut_out else MODEL_LABELLED
        yield Section("Between readers", note, results["kappa_between_readings"])
    yield Section("Rules for breasts and studies", table=results["rules"])
    if evaluation.classifier:
        gradings = evaluation.labelled_gradings
        yield from bpe_plots.activation_maps(gradings, dataset, evaluation.classifier)
