"""The sentences of a report. Every output takes them from here, so that none reassures falsely."""

from collections.abc import Mapping, Sequence
from enum import Enum

from cemnode import __version__
from cemnode.analysis.models import Models
from cemnode.analysis.results import NOTICE, Lesion, LesionType, StudyResult
from cemnode.reports.kinds import WithdrawalCause
from cemnode.reports.marks import LesionView, Mark
from cemnode.reports.report import Report
from cemnode.study.roles import Role

SIDES = {"R": "Right", "L": "Left"}
MAX_SHORT_TEXT_LENGTH = 1024  # of DICOM's value representation ST
MAX_COMMENT_LENGTH = 10_240  # and of LT
CUT_SHORT = "... (cut short; the Structured Report has all)"
SCORE_MEANING = (
    "Suspicion scores rank areas from 0 to 1. They do not give this patient's risk: "
    "cancers are far more common in the training data than in practice."
)
WITHDRAWN = "WITHDRAWN"
_ENHANCEMENTS = {
    LesionType.MASS: "enhancing mass",
    LesionType.NON_MASS: "non-mass enhancement",
    None: "enhancement",
}
_CAUSES = {
    WithdrawalCause.ADMIN: "An administrator took them back.",
    WithdrawalCause.PATIENT_IN_DOUBT: "It is in doubt whose images they were made from.",
    WithdrawalCause.OTHER_PATIENT: "They were made from images filed under wrong patient details.",
    WithdrawalCause.IMAGES: "The images that they were made from were rejected or corrected.",
}


class Heading(Enum):
    """What a statement is about: its private DICOM code, which never changes, and its words."""

    RESULT = "RESULT", "Result"
    LESIONS = "LESIONS", "Lesions"
    NOTICE = "NOTICE", "Notice"
    NOT_ASSESSED = "NOT_ASSESSED", "Not assessed"
    MISSING_VIEWS = "MISSING_VIEWS", "Missing views"
    LOSSY = "LOSSY", "Lossy compression"
    REPLACES = "REPLACES", "Replaces"
    BPE = "BACKGROUND_PAREN", "Background parenchymal enhancement"
    BPE_BY_VIEW = "BPE_BY_VIEW", "BPE by view"
    DETECTION_LIMITS = "LIMITS_OF_DETECT", "Limits of detection"
    BPE_LIMITS = "LIMITS_OF_BPE_GR", "Limits of BPE grading"
    SCORE_MEANING = "MEANING_OF_SCORE", "Meaning of scores"
    ALGORITHM = "ALGORITHM", "Algorithm"

    def before(self, text: str) -> str:
        """`text` as a line that starts with this heading."""
        _, words = self.value
        return f"{words}: {text}"


def statements(report: Report) -> dict[Heading, str]:
    """The statements that apply to a result, the most important first."""
    result = report.result
    replaces = _replaces(report.version) if report.version > 1 else ""
    said = {
        Heading.RESULT: headline(result),
        Heading.LESIONS: " ".join(map(lesion_summary, result.lesions)),
        Heading.NOTICE: NOTICE,
        Heading.NOT_ASSESSED: "; ".join(f"{v.label}: {v.reason}" for v in result.not_assessed),
        Heading.MISSING_VIEWS: ", ".join(result.missing_views),
        Heading.LOSSY: _lossy_caution(result),
        Heading.REPLACES: replaces,
        Heading.BPE: bpe_summary(result),
        Heading.BPE_BY_VIEW: ", ".join(f"{view.label} {view.bpe.level}" for view in result.views),
        Heading.DETECTION_LIMITS: _detection_limits(report),
        Heading.BPE_LIMITS: report.models.classifier.manifest.labels,
        Heading.SCORE_MEANING: SCORE_MEANING,
        Heading.ALGORITHM: _algorithm(report.models),
    }
    return {heading: text for heading, text in said.items() if text}


def as_text(report: Report, headings: Sequence[Heading] = (), limit: int = 1 << 30) -> str:
    """The statements under `headings`, a line each, in at most `limit` characters.

    Without `headings` it gives them all.
    """
    said = statements(report)
    return shortened(as_lines({h: said[h] for h in headings or said if h in said}), limit)


def as_lines(said: Mapping[Heading, str]) -> str:
    """Statements as DICOM text, a line each."""
    return "\r\n".join(heading.before(text) for heading, text in said.items())


def withdrawal_statements(version: int, cause: WithdrawalCause) -> dict[Heading, str]:
    """All that a withdrawal says."""
    return {
        Heading.RESULT: withdrawal_headline(cause),
        Heading.NOTICE: NOTICE,
        Heading.REPLACES: _replaces(version),
    }


def withdrawal_headline(cause: WithdrawalCause) -> str:
    """What to make of a withdrawn result, and why it was withdrawn."""
    return (
        f"{WITHDRAWN}: do not use the earlier cemnode results of this study. {_CAUSES[cause]} "
        "Both breasts: NOT ASSESSED."
    )


def _replaces(version: int) -> str:
    return f"Version {version} replaces all earlier ones."


def shortened(text: str, limit: int) -> str:
    """`text`, cut to `limit` characters with a note that it was cut."""
    return text if len(text) <= limit else text[: limit - len(CUT_SHORT)] + CUT_SHORT


def in_brief(result: StudyResult) -> list[str]:
    """For the terminal and the console: the headline, each lesion, the BPE and every caution."""
    lines = [headline(result), *map(lesion_summary, result.lesions), bpe_summary(result)]
    if result.missing_views:
        lines.append(Heading.MISSING_VIEWS.before(", ".join(result.missing_views)))
    if caution := _lossy_caution(result):
        lines.append(Heading.LOSSY.before(caution))
    return [line for line in (*lines, *result.reasons) if line]


def headline(result: StudyResult) -> str:
    """The result of both breasts, and the exam score."""
    return " ".join([*breast_lines(result).values(), exam_score(result)]).rstrip()


def breast_lines(result: StudyResult) -> dict[str, str]:
    """Each breast's result by side, the one that most needs a look first.

    A study of which nothing was analysed has one line, under the side "".
    """
    if not result.views:
        return {"": "NOT ANALYSED: no view of this study could be assessed."}

    def urgency(side: str) -> tuple[bool, float]:
        marked = any(view.marks for view in result.views_of(side))
        return marked, result.breasts[side].score if side in result.breasts else 1

    first, second = sorted(SIDES, key=urgency, reverse=True)
    incomplete = "INCOMPLETE. " if result.has_gaps else ""
    return {
        first: incomplete + _breast_summary(result, first),
        second: _breast_summary(result, second),
    }


def exam_score(result: StudyResult) -> str:
    """The sentence that gives it. Empty if there is none."""
    scope = " (assessed views only)" if result.has_gaps else ""
    return "" if result.score is None else f"Exam score {result.score:.2f}{scope}."


def _breast_summary(result: StudyResult, side: str) -> str:
    if side not in result.breasts:
        return f"{SIDES[side]} breast: NOT ASSESSED."
    breast = result.breasts[side]
    views = result.views_of(side)
    marks = sum(len(view.marks) for view in views)
    where = ", ".join(view.label for view in views if view.marks or not marks)
    if breast.lesion_count:
        found = _counted(breast.lesion_count, "suspicious lesion")
        if breast.lesion_count > 1 and breast.extent_mm:
            found += f" spanning {breast.extent_mm:.0f} mm"
    else:  # a result that 0.3.1 stored has marks, and no lesions
        found = _counted(marks, "suspicious mark") if marks else "no mark"
    return f"{SIDES[side]} breast: {found} on {where}; suspicion score {breast.score:.2f}."


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


def lesion_summary(lesion: Lesion) -> str:
    """A lesion in the order of a BI-RADS report. What is not known of it is left unsaid."""
    return f"Lesion {lesion.number}, {lesion_description(lesion)}. Suspicion {lesion.score:.2f}."


def lesion_description(lesion: Lesion) -> str:
    """Where and what a lesion is, such as "left, central: enhancing mass, 9 mm, on CC and MLO"."""
    place = [SIDES[lesion.laterality].lower()]
    if lesion.quadrant:
        place.append(lesion.quadrant)
    elif lesion.half:
        place.append(f"{lesion.half} half")
    if lesion.depth:
        place.append(f"{lesion.depth} depth")
    if lesion.nipple_distance_mm is not None:
        place.append(f"{lesion.nipple_distance_mm:.0f} mm from the nipple")
    looks = [_ENHANCEMENTS[lesion.type]]
    if lesion.diameter_mm is not None:
        looks.append(f"{lesion.diameter_mm:.0f} mm")
    *others, last = (label.removeprefix(f"{lesion.laterality} ") for label in lesion.views)
    looks.append(f"on {', '.join(others)} and {last}" if others else f"on {last}")
    return f"{', '.join(place)}: {', '.join(looks)}"


def name_and_size(shown: LesionView) -> str:
    """A lesion's name, and its longest diameter in one view if that is known."""
    size = f", {shown.diameter_mm:.0f} mm" if shown.diameter_mm else ""
    return shown.strongest.tracking_id + size


def lesion_label(shown: LesionView) -> str:
    """What a viewer writes beside a lesion. It may go on showing those of an earlier version."""
    mark = shown.strongest
    return f"v{mark.version} {name_and_size(shown)}, suspicion {mark.finding.score:.2f}"


def mark_comment(mark: Mark) -> str:
    """A mark's line in a viewer's list, which may show only its start."""
    return (
        f"v{mark.version} {mark.tracking_id} on {mark.view.label}, "
        f"suspicion {mark.finding.score:.2f} (research use only); {lesion_description(mark.lesion)}"
    )


def beside_marks(result: StudyResult) -> list[str]:
    """Short lines for a viewer that shows only the marks: the gaps, and the BPE."""
    unassessed = ", ".join(view.label for view in result.not_assessed)
    lossy = ", ".join(view.label for view in result.views if view.lossy)
    gaps = {
        Heading.NOT_ASSESSED: unassessed,
        Heading.MISSING_VIEWS: ", ".join(result.missing_views),
        Heading.LOSSY: lossy,
    }
    lines = [heading.before(views) for heading, views in gaps.items() if views]
    return [*lines, _bpe_grades(result)]


def bpe_summary(result: StudyResult) -> str:
    """The BPE of each breast, with any caution. Empty if none was graded."""
    if not result.breasts:
        return ""
    is_high = any(breast.bpe.level in ("moderate", "marked") for breast in result.breasts.values())
    caution = " Detection is less reliable at moderate or marked BPE." if is_high else ""
    return _bpe_grades(result) + caution


def _bpe_grades(result: StudyResult) -> str:
    levels = {side: breast.bpe.level for side, breast in result.breasts.items()}
    if levels.get("R") == levels.get("L"):
        grades = f"{levels['R']} in both breasts"
    else:
        grades = ", ".join(f"{level} on the {SIDES[s].lower()}" for s, level in levels.items())
    return f"BPE asymmetric: {grades}." if result.bpe_asymmetric else f"BPE {grades}."


def _lossy_caution(result: StudyResult) -> str:
    labels = ", ".join(view.label for view in result.views if view.lossy)
    return f"{labels}. It can change scores and hide faint enhancement." if labels else ""


def _detection_limits(report: Report) -> str:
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


def _algorithm(models: Models) -> str:
    detector, classifier = models.manifests
    return (
        f"cemnode {__version__}; detector {detector.name} {detector.version}, marking scores from "
        f"{detector.threshold:.2f}; BPE model {classifier.name} {classifier.version}."
    )
