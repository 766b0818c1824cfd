"""What worker processes do: everything that touches pixels."""

import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from cemnode.analysis.models import Models, ViewAnalysis
from cemnode.errors import UnusableImage
from cemnode.imaging.decode import read_raster
from cemnode.imaging.raster import Raster
from cemnode.node.discovery import Reading, read_headers
from cemnode.node.files import ImageFile, read_attributes
from cemnode.reports.kinds import OutputKind
from cemnode.reports.outputs import Output, build_outputs, preload
from cemnode.reports.report import Contents, Report
from cemnode.reports.source import repair
from cemnode.study.conflicts import SAME_UID
from cemnode.study.grouping import View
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
                raise UnusableImage(SAME_UID)
            first = first or raster
        if first is None:
            raise problem
        return first


@dataclass(frozen=True)
class Bench(Decoder):
    """What each worker of a node holds."""

    models: Models

    def prepare(self) -> None:
        super().prepare()
        self.models.prepare()
        preload()


def headers(_: Bench, paths: Sequence[Path], rules: Sequence[SiteRule]) -> list[Reading]:
    return list(read_headers(paths, rules))


def analyse_view(bench: Bench, view: View, copies: Mapping[str, Sequence[Path]]) -> ViewAnalysis:
    return bench.models.analyse(view, lambda header: bench.read_agreed(copies[header.uid]))


def pixels_differ(bench: Bench, first: Path, second: Path) -> bool:
    """A copy that cannot be read contradicts nothing."""
    try:
        return _differ(bench.read(first), bench.read(second))
    except UnusableImage:
        return False


def build(
    bench: Bench, contents: Contents, files: Sequence[ImageFile], kind: OutputKind
) -> list[Output]:
    sources = {file.header.uid: repair(read_attributes(file.path), file.header) for file in files}
    return build_outputs(Report(**vars(contents), models=bench.models, sources=sources), kind)


def _differ(first: Raster, second: Raster) -> bool:
    return not np.array_equal(first.displayed(), second.displayed())
