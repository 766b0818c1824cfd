"""What the node concludes about a study. `result.json` is a `StudyResult`."""

from collections.abc import Iterable
from enum import StrEnum

from pydantic import BaseModel, ConfigDict

from cemnode import __version__
from cemnode.study.reasons import ReasonCode

NOTICE = "Research use only, not for diagnosis."
BPE_LEVELS = ("minimal", "mild", "moderate", "marked")

Box = tuple[float, float, float, float]  # x0, y0, x1, y1
Polygon = tuple[tuple[float, float], ...]  # x, y of each point


class Status(StrEnum):
    """How much of what was received could be analysed."""

    COMPLETE = "complete"  # every CEM view
    PARTIAL = "partial"  # some of them
    SKIPPED = "skipped"  # there was nothing for these models
    FAILED = "failed"  # nothing, because of damage, a contradiction or an error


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


class ViewResult(_Result):
    """One analysed view. Its label is unique in the study, such as `L CC #2`."""

    label: str
    laterality: str
    view: str
    modifiers: tuple[str, ...]
    recombined_uid: str
    low_energy_uid: str | None
    high_energy_uid: str | None
    bpe: Bpe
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


class BreastResult(_Result):
    """The highest score of a breast's analysed views, and their combined BPE."""

    score: float
    bpe: Bpe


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
    bpe: Bpe | None = None
    bpe_sides_differ: bool = False
    breasts: dict[str, BreastResult] = {}
    views: tuple[ViewResult, ...] = ()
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

    def views_of(self, side: str) -> list[ViewResult]:
        """The analysed views of the breast on `side`, L or R."""
        return [view for view in self.views if view.laterality == side]
