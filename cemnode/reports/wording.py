"""The sentences of a report. Every output takes them from here, so that none reassures falsely."""

from collections.abc import Sequence

from cemnode import __version__
from cemnode.analysis.models import Models
from cemnode.analysis.results import NOTICE, Finding, StudyResult
from cemnode.reports.report import Report
from cemnode.study.roles import Role

SIDES = {"R": "Right", "L": "Left"}
CUT_SHORT = "... (cut short; the Structured Report has all)"
SCORE_MEANING = (
    "Suspicion scores rank areas from 0 to 1. They do not give this patient's risk: "
    "cancers are far more common in the training data than in practice."
)


def statements(report: Report) -> dict[str, str]:
    """All there is to say, by heading, most important first."""
    result = report.result
    said = {
        "Result": headline(result),
        "Notice": NOTICE,
        "Not assessed": "; ".join(f"{view.label}: {view.reason}" for view in result.not_assessed),
        "Missing views": ", ".join(result.missing_views),
        "Replaces": f"Version {report.version} replaces all earlier ones." * (report.version > 1),
        "Background parenchymal enhancement": bpe_summary(result),
        "BPE by view": ", ".join(f"{view.label} {view.bpe.level}" for view in result.views),
        "Limits of detection": detection_limits(report),
        "Limits of BPE grading": report.models.classifier.manifest.labels,
        "Meaning of scores": SCORE_MEANING,
        "Algorithm": algorithm(report.models),
    }
    return {heading: text for heading, text in said.items() if text}


def as_text(report: Report, headings: Sequence[str] = (), limit: int = 1 << 30) -> str:
    """The statements under `headings`, in that order; without any, all of them."""
    said = statements(report)
    return shortened("\r\n".join(f"{h}: {said[h]}" for h in headings or said if h in said), limit)


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - len(CUT_SHORT)] + CUT_SHORT


def in_brief(result: StudyResult) -> list[str]:
    """For the terminal and the console: the headline, the BPE and every gap."""
    missing = result.missing_views and f"Missing views: {', '.join(result.missing_views)}"
    lines = headline(result), bpe_summary(result), missing, *result.reasons
    return [line for line in lines if line]


def headline(result: StudyResult) -> str:
    if not result.views:
        return "NOT ANALYSED: no view of this study could be assessed."
    incomplete = "INCOMPLETE. " if result.has_gaps else ""

    def urgency(side: str) -> tuple[bool, float]:
        marked = any(view.marks for view in result.views_of(side))
        return marked, result.breasts[side].score if side in result.breasts else 1

    sides = sorted(SIDES, key=urgency, reverse=True)
    return incomplete + " ".join(breast_summary(result, side) for side in sides)


def breast_summary(result: StudyResult, side: str) -> str:
    if side not in result.breasts:
        return f"{SIDES[side]} breast: NOT ASSESSED."
    views = result.views_of(side)
    marks = sum(len(view.marks) for view in views)
    where = ", ".join(view.label for view in views if view.marks or not marks)
    count = f"{marks} suspicious mark{'s' * (marks > 1)}" if marks else "no mark"
    score = result.breasts[side].score
    return f"{SIDES[side]} breast: {count} on {where}; suspicion score {score:.2f}."


def mark_label(mark: Finding) -> str:
    return f"suspicion score {mark.score:.2f} (research use only)"


def bpe_summary(result: StudyResult) -> str:
    if result.bpe is None:
        return ""
    sides = ", ".join(f"{SIDES[s].lower()} {b.bpe.level}" for s, b in result.breasts.items())
    high = any(breast.bpe.level in ("moderate", "marked") for breast in result.breasts.values())
    caution = " Detection is less reliable at moderate or marked BPE." if high else ""
    asymmetry = " The sides differ." if result.bpe_sides_differ else ""
    return f"BPE {result.bpe.level} ({sides}).{asymmetry}{caution}"


def detection_limits(report: Report) -> str:
    manifest = report.models.detector.manifest
    sentences = ["No mark does not exclude cancer."]
    if point := manifest.operating_point:
        sentences.append(
            f"Measured sensitivity {point.sensitivity:.0%} and specificity {point.specificity:.0%} "
            f"per breast ({point.cancers} cancers; {point.method})."
        )
    else:
        sentences.append("The sensitivity of this detector has not been measured.")
    if Role.LOW_ENERGY not in manifest.channels:
        sentences.append(
            "Low-energy (LE) images, calcifications and non-enhancing cancers were not assessed."
        )
    if any(view.view not in ("CC", "MLO") or view.modifiers for view in report.result.views):
        sentences.append("Only plain CC and MLO views were used in training.")
    return " ".join(sentences)


def algorithm(models: Models) -> str:
    detector, classifier = models.manifests
    return (
        f"cemnode {__version__}; detector {detector.name} {detector.version}, marking scores from "
        f"{detector.threshold:.2f}; BPE model {classifier.name} {classifier.version}."
    )
