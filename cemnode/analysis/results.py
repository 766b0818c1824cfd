"""What the node concludes about a study. `result.json` is a `StudyResult`."""

from collections.abc import Iterable
from enum import StrEnum

from pydantic import BaseModel, ConfigDict

from cemnode import __version__

NOTICE = "Research use only, not for diagnosis."
BPE_LEVELS = ("minimal", "mild", "moderate", "marked")

Box = tuple[float, float, float, float]  # x0, y0, x1, y1


class Status(StrEnum):
    COMPLETE = "complete"
    PARTIAL = "partial"
    SKIPPED = "skipped"
    FAILED = "failed"


class _Result(BaseModel):
    model_config = ConfigDict(frozen=True)


class Bpe(_Result):
    level: str
    probabilities: tuple[float, ...]

    @property
    def grade(self) -> int:
        return BPE_LEVELS.index(self.level)

    @property
    def mean_grade(self) -> float:
        return sum(grade * share for grade, share in enumerate(self.probabilities))

    @classmethod
    def from_probabilities(cls, probabilities: Iterable[float]) -> "Bpe":
        rounded = tuple(round(float(p), 7) for p in probabilities)
        grade = max(range(len(BPE_LEVELS)), key=lambda grade: (rounded[grade], grade))
        return cls(level=BPE_LEVELS[grade], probabilities=rounded)


class Finding(_Result):
    """A candidate, with its box in the stored matrix of the REC image."""

    box: Box
    score: float
    view_score: float | None = None  # from this view alone, before the others were weighed in
    reported: bool
    size_mm: tuple[float, float] | None = None  # the box's longer and shorter side


class ViewResult(_Result):
    label: str
    laterality: str
    view: str
    modifiers: tuple[str, ...]
    recombined_uid: str
    low_energy_uid: str | None
    high_energy_uid: str | None
    bpe: Bpe
    findings: tuple[Finding, ...]  # strongest first

    @property
    def score(self) -> float:
        return max((finding.score for finding in self.findings), default=0)

    @property
    def marks(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.reported]


class BreastResult(_Result):
    score: float
    bpe: Bpe


class NotAssessed(_Result):
    label: str
    laterality: str
    view: str
    uid: str
    reason: str


class ModelUsed(_Result):
    name: str
    version: str


class StudyResult(_Result):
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
        return bool(self.not_assessed or self.missing_views)

    def views_of(self, side: str) -> list[ViewResult]:
        return [view for view in self.views if view.laterality == side]
