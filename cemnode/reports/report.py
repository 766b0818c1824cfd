"""Everything that an output is built from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from pydicom import Dataset

from cemnode.analysis.models import Models
from cemnode.analysis.results import Lesion, StudyResult, ViewResult
from cemnode.analysis.view import ViewAnalysis
from cemnode.imaging.frame import Frame, Picture
from cemnode.reports.identity import Edition
from cemnode.reports.kinds import Issued
from cemnode.reports.marks import LesionView, Mark, marks_by_lesion
from cemnode.reports.source import Reference, patient_and_study
from cemnode.study.header import Header


@dataclass(frozen=True)
class Contents:
    """What the main process passes to the worker that builds a version of a result."""

    result: StudyResult
    views: Sequence[ViewAnalysis]
    version: int
    predecessors: Sequence[Issued]
    heatmap_megabytes: float
    # Around each lesion of a view, by the UID of its REC or LE image, if that could be read.
    close_ups: Mapping[str, Sequence[Picture]] = field(default_factory=dict, repr=False)
    created: datetime = field(default_factory=datetime.now)


@dataclass(frozen=True, kw_only=True)
class Report(Contents):
    """The contents with what a worker adds: the models and the source images' headers."""

    models: Models
    sources: Mapping[str, Header]  # by UID, REC images first
    subject: Dataset  # the header whose patient and study the outputs take
    read_attributes: Callable[[str], Dataset]  # by UID

    @property
    def evidence(self) -> list[Reference]:
        """The source images, as a report lists them."""
        return [Reference.to(header) for header in self.sources.values()]

    @cached_property
    def marks(self) -> list[Mark]:
        """All marks, strongest first."""
        shown = [each for view in self.result.views for each in self.lesions_on(view)]
        marks = [mark for each in shown for mark in each.marks]
        return sorted(marks, key=lambda mark: -mark.finding.score)

    def lesions_on(self, view: ViewResult) -> list[LesionView]:
        """The lesions that one view shows, by number."""
        lesions: dict[int | None, Lesion] = {each.number: each for each in self.result.lesions}
        spacing_mm = self.sources[view.recombined_uid].spacing_mm
        return [
            LesionView([Mark(lesions[n], view, each, self.version) for each in marks], spacing_mm)
            for n, marks in marks_by_lesion(view).items()
        ]

    def frame_of(self, view: ViewResult) -> Frame:
        """Where the breast lies in a view's stored matrix, and which way it faces."""
        (maps,) = (each.image.maps for each in self.views if each.result.label == view.label)
        return maps.frame

    @cached_property
    def edition(self) -> Edition:
        """This version of the result, for the patient and study of `subject`."""
        state = ""
        if not self.result.views:
            state = "NOT ANALYSED"
        elif self.result.has_gaps:
            state = "INCOMPLETE"
        subject = patient_and_study(self.subject)
        study_uid = self.result.study_instance_uid
        return Edition(study_uid, subject, self.version, state, self.predecessors, self.created)
