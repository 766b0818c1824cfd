"""Everything that an output is built from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from pydicom import Dataset

from cemnode.analysis.models import Models, ViewAnalysis
from cemnode.analysis.results import StudyResult
from cemnode.reports.kinds import Issued


@dataclass(frozen=True)
class Contents:
    """The part that is passed to a worker process."""

    result: StudyResult
    views: Sequence[ViewAnalysis]
    version: int
    predecessors: Sequence[Issued]
    heatmap_megabytes: float
    created: datetime = field(default_factory=datetime.now)


@dataclass(frozen=True, kw_only=True)
class Report(Contents):
    models: Models
    sources: Mapping[str, Dataset]  # repaired headers by UID, REC images first

    @property
    def subject(self) -> Dataset:
        """The source whose patient and study the outputs take."""
        return next(iter(self.sources.values()))
