"""Everything that an output is built from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from pydicom import Dataset

from cemnode.analysis.models import Models
from cemnode.analysis.results import StudyResult
from cemnode.analysis.view import ViewAnalysis
from cemnode.reports.kinds import Issued
from cemnode.reports.source import repair
from cemnode.study.header import Header


@dataclass(frozen=True)
class Contents:
    """What the main process passes to the worker that builds a version of a result."""

    result: StudyResult
    views: Sequence[ViewAnalysis]
    version: int
    predecessors: Sequence[Issued]
    heatmap_megabytes: float
    created: datetime = field(default_factory=datetime.now)


@dataclass(frozen=True, kw_only=True)
class Report(Contents):
    """The contents with what a worker adds: the models and the source images' headers."""

    models: Models
    sources: Mapping[str, Header]  # by UID, REC images first
    read_attributes: Callable[[str], Dataset]  # by UID

    def repaired(self, uid: str) -> Dataset:
        """Read the header of a source image, and return a copy that outputs can rely on."""
        return repair(self.read_attributes(uid), self.sources[uid])

    @cached_property
    def subject(self) -> Dataset:
        """The source whose patient and study the outputs take."""
        return self.repaired(next(iter(self.sources)))
