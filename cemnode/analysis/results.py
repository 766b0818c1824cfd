"""What the node concludes about a study. `result.json` is a `StudyResult`."""

from collections.abc import Iterable
from enum import StrEnum

from pydantic import BaseModel, ConfigDict

from cemnode import __version__
from cemnode.study.reasons import ReasonCode

NOTICE = "Research use only, not for diagnosis."
BPE_LEVELS = ("minimal", "mild", "moderate", "marked")

Box = tuple[float, float, float, float]  # x0, y0, x1, y1
Point = tuple[float, float]  # x, y
Polygon = tuple[Point, ...]


class Status(StrEnum):
    """How much of what was received could be analysed."""

    COMPLETE = "complete"  # every CEM view
    PARTIAL = "partial"  # some of them
    SKIPPED = "skipped"  # there was nothing for these models
    FAILED = "failed"  # nothing, because of damage, a contradiction or an error


class LesionType(StrEnum):
    """The two kinds of enhancement in the BI-RADS lexicon."""

    MASS = "mass"
    NON_MASS = "non-mass"


class Quadrant(StrEnum):
    """A part of the breast as seen from the front. `CENTRAL` is straight behind the nipple."""

    UPPER_OUTER = "upper outer"
    UPPER_INNER = "upper inner"
    LOWER_OUTER = "lower outer"
    LOWER_INNER = "lower inner"
    CENTRAL = "central"


class Half(StrEnum):
    """The side of the nipple on which a lesion lies."""

    UPPER = "upper"
    LOWER = "lower"
    OUTER = "outer"
    INNER = "inner"


class Depth(StrEnum):
    """The thirds of the way from the nipple to the chest wall."""

    ANTERIOR = "anterior"
    MIDDLE = "middle"
    POSTERIOR = "posterior"


class _Result(BaseModel):
    model_config = ConfigDict(frozen=True)


class Bpe(_Result):
    """Background parenchymal enhancement, with a probability for each of `BPE_LEVELS`."""

    level: str
    probabilities: tuple[float, ...]

    @property
    def grade(self) -> int:
        """The level as a number, from 0 (minimal) to 3 (marked)."""
        return BPE_LEVELS.index(self.level)

    @property
    def mean_grade(self) -> float:
        """The expected grade under the probabilities."""
        return sum(grade * share for grade, share in enumerate(self.probabilities))

    @classmethod
    def from_probabilities(cls, probabilities: Iterable[float]) -> "Bpe":
        """Take the likeliest level, and the higher one on a tie."""
        rounded = tuple(round(float(p), 7) for p in probabilities)
        grade = max(range(len(BPE_LEVELS)), key=lambda grade: (rounded[grade], grade))
        return cls(level=BPE_LEVELS[grade], probabilities=rounded)


class Finding(_Result):
    """A candidate, with its box and outline in the stored matrix of the REC image."""

    box: Box
    score: float
    view_score: float | None = None  # from this view alone, before the others were weighed in
    reported: bool
    size_mm: tuple[float, float] | None = None  # the box's longer and shorter side
    outline: tuple[Polygon, ...] | None = None  # of a mark, if the detector draws outlines
    long_axis: tuple[Point, Point] | None = None  # the two points of the outline furthest apart
    diameter_mm: float | None = None  # the length of `long_axis`
    mass_score: float | None = None  # from 0 (non-mass) to 1 (mass)
    lesion: int | None = None  # the number of a mark's lesion


class ViewResult(_Result):
    """One analysed view. Its label is unique in the study, such as `L CC +7 min`."""

    label: str
    laterality: str
    view: str
    modifiers: tuple[str, ...]
    recombined_uid: str
    low_energy_uid: str | None
    high_energy_uid: str | None
    bpe: Bpe
    nipple: Point | None = None  # in the stored matrix, if it was found
    findings: tuple[Finding, ...]  # strongest first
    lossy: bool = False  # an image that the models read has been through lossy compression

    @property
    def score(self) -> float:
        """The score of the strongest finding, or 0 without one."""
        return max((finding.score for finding in self.findings), default=0)

    @property
    def marks(self) -> list[Finding]:
        """The findings that are reported."""
        return [finding for finding in self.findings if finding.reported]


class Lesion(_Result):
    """The marks of one breast that show the same thing. What cannot be told is None."""

    number: int  # from 1, strongest first
    laterality: str
    score: float  # of its strongest mark
    views: tuple[str, ...]  # the labels of the views that have a mark of it
    type: LesionType | None = None
    diameter_mm: float | None = None
    quadrant: Quadrant | None = None
    half: Half | None = None  # where the quadrant is unknown, but this much is certain
    depth: Depth | None = None
    nipple_distance_mm: float | None = None  # to the lesion's centre


class BreastResult(_Result):
    """The highest score of a breast's analysed views, their combined BPE, and its lesions."""

    score: float
    bpe: Bpe
    lesion_count: int | None = None  # results stored by 0.3.1 and earlier have marks alone
    extent_mm: float | None = None  # the longest distance that its marks span in one view


class NotAssessed(_Result):
    """A CEM view that was received and feeds no score."""

    label: str
    laterality: str
    view: str
    uid: str
    reason: str  # for people; the wording may change
    code: ReasonCode | None = None  # for programs; results stored by 0.3.1 and earlier have none


class ModelUsed(_Result):
    """A bundle, as its manifest names it."""

    name: str
    version: str


class StudyResult(_Result):
    """The result of one study. `views` and `breasts` hold only what was analysed."""

    notice: str = NOTICE
    software_version: str = __version__
    study_instance_uid: str
    status: Status
    reasons: tuple[str, ...]
    score: float | None = None  # the higher of the breasts' scores
    bpe: Bpe | None = None
    bpe_sides_differ: bool = False  # the breasts' levels are not the same
    bpe_asymmetric: bool = False  # the breasts are a whole grade or more apart
    breasts: dict[str, BreastResult] = {}
    views: tuple[ViewResult, ...] = ()
    lesions: tuple[Lesion, ...] = ()
    missing_views: tuple[str, ...] = ()
    not_assessed: tuple[NotAssessed, ...] = ()
    set_aside: dict[str, str] = {}
    models: dict[str, ModelUsed] = {}

    @property
    def has_gaps(self) -> bool:
        """Whether a view was not assessed, or a standard view never came."""
        return bool(self.not_assessed or self.missing_views)

    @property
    def is_reportable(self) -> bool:
        """Whether it gets outputs. Unassessed views do: silence could pass for "no finding"."""
        return bool(self.views or self.not_assessed)

    def marks_of(self, lesion: Lesion) -> list[tuple[ViewResult, Finding]]:
        """Each mark of `lesion` with its view, strongest first."""
        marks = [(v, mark) for v in self.views for mark in v.marks if mark.lesion == lesion.number]
        return sorted(marks, key=lambda each: -each[1].score)

    def views_of(self, side: str) -> list[ViewResult]:
        """The analysed views of the breast on `side`, L or R."""
        return [view for view in self.views if view.laterality == side]
