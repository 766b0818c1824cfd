"""Everything that an output is built from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from pydicom import Dataset

from cemnode.analysis.models import Models, ViewAnalysis
from cemnode.analysis.results import StudyResult
from cemnode.reports.kinds import DEFAULT_HEATMAP_MEGABYTES, Issued


@dataclass(frozen=True)
class Report:
    result: StudyResult
    views: Sequence[ViewAnalysis]
    models: Models
    sources: Mapping[str, Dataset]  # repaired headers by UID, REC images first
    version: int = 1
    predecessors: Sequence[Issued] = ()
    heatmap_megabytes: float = DEFAULT_HEATMAP_MEGABYTES
    created: datetime = field(default_factory=datetime.now)

    @property
    def subject(self) -> Dataset:
        """The source whose patient and study the outputs take."""
        return next(iter(self.sources.values()))
