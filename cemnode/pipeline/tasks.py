"""What worker processes do: everything that touches pixels."""

import signal
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from cemnode.analysis.models import Models
from cemnode.analysis.view import ImageAnalysis
from cemnode.errors import UnusableImage
from cemnode.imaging.decode import read_raster
from cemnode.imaging.raster import Raster
from cemnode.pipeline.discovery import Reading, read_headers
from cemnode.pipeline.files import ImageFile, read_attributes
from cemnode.reports.kinds import OutputKind
from cemnode.reports.outputs import Output, build_outputs
from cemnode.reports.report import Contents, Report
from cemnode.study.header import Header
from cemnode.study.reasons import Reason, ReasonCode
from cemnode.study.roles import SiteRule


@dataclass(frozen=True)
class Decoder:
    seconds: float

    def prepare(self) -> None:
        cv2.setNumThreads(0)  # workers already run side by side

    def read(self, path: Path) -> Raster:
        # The alarm's default action ends the process, even inside a codec's C code.
        signal.setitimer(signal.ITIMER_REAL, self.seconds)
        try:
            return read_raster(path)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    def read_agreed(self, copies: Sequence[Path]) -> Raster:
        """An image may have come more than once. The copies that can be read must agree."""
        first, problem = None, UnusableImage("its file is gone")
        for path in copies:
            try:
                raster = self.read(path)
            except UnusableImage as error:
                problem = error
                continue
            if first and _differ(first, raster):
                raise UnusableImage(str(Reason(ReasonCode.SAME_UID)))
            first = first or raster
        if first is None:
            raise problem
        return first


@dataclass(frozen=True)
class WorkerState(Decoder):
    """What each worker of a node holds."""

    models: Models

    def prepare(self) -> None:
        super().prepare()
        self.models.prepare()


def headers(_: WorkerState, paths: Sequence[Path], rules: Sequence[SiteRule]) -> list[Reading]:
    return list(read_headers(paths, rules))


def analyse_image(
    state: WorkerState, header: Header, partner: Header | None, copies: Mapping[str, Sequence[Path]]
) -> ImageAnalysis:
    """Analyse a REC image with its LE `partner`. `copies` are their files by UID."""
    return state.models.analyse(header, partner, lambda each: state.read_agreed(copies[each.uid]))


def pixels_differ(state: WorkerState, first: Path, second: Path) -> bool:
    """A copy that cannot be read contradicts nothing."""
    try:
        return _differ(state.read(first), state.read(second))
    except UnusableImage:
        return False


@dataclass(frozen=True)
class BuildJob:
    """All that a worker needs to build the outputs of one result."""

    contents: Contents
    sources: Sequence[ImageFile]  # the first gives the outputs their patient and study
    kinds: Collection[OutputKind]

    def outputs(self, models: Models) -> Iterator[Output]:
        """Build them one at a time."""
        paths = {file.header.uid: file.path for file in self.sources}
        report = Report(
            **vars(self.contents),
            models=models,
            sources={file.header.uid: file.header for file in self.sources},
            read_attributes=lambda uid: read_attributes(paths[uid]),
        )
        return build_outputs(report, self.kinds)


def build(state: WorkerState, job: BuildJob) -> list[Output]:
    """Build the outputs, and send them back whole."""
    return list(job.outputs(state.models))


def _differ(first: Raster, second: Raster) -> bool:
    return not np.array_equal(first.displayed(), second.displayed())
