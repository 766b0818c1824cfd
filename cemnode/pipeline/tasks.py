"""What worker processes do: everything that touches pixels."""

import signal
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np

from cemnode.analysis.models import Models
from cemnode.analysis.view import ViewAnalysis
from cemnode.errors import StorageFault, UnusableImage
from cemnode.imaging.decode import read_raster
from cemnode.imaging.raster import Raster
from cemnode.pipeline.discovery import Reading, read_headers
from cemnode.pipeline.files import ImageFile, read_attributes
from cemnode.reports.kinds import Issued, OutputKind
from cemnode.reports.outputs import Output, build_outputs
from cemnode.reports.report import Contents, Report
from cemnode.store.spool import Spool
from cemnode.study.conflicts import SAME_UID
from cemnode.study.grouping import View
from cemnode.study.roles import SiteRule

T = TypeVar("T")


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
class WorkerState(Decoder):
    """What each worker of a node holds."""

    models: Models

    def prepare(self) -> None:
        super().prepare()
        self.models.prepare()


def headers(_: WorkerState, paths: Sequence[Path], rules: Sequence[SiteRule]) -> list[Reading]:
    return list(read_headers(paths, rules))


def analyse_view(
    state: WorkerState, view: View, copies: Mapping[str, Sequence[Path]]
) -> ViewAnalysis:
    return state.models.analyse(view, lambda header: state.read_agreed(copies[header.uid]))


def pixels_differ(state: WorkerState, first: Path, second: Path) -> bool:
    """A copy that cannot be read contradicts nothing."""
    try:
        return _differ(state.read(first), state.read(second))
    except UnusableImage:
        return False


def build(
    state: WorkerState,
    contents: Contents,
    files: Sequence[ImageFile],
    kinds: Collection[OutputKind],
    keep: Callable[[Iterator[Output]], list[T]],
) -> list[T]:
    paths = {file.header.uid: file.path for file in files}
    report = Report(
        **vars(contents),
        models=state.models,
        sources={file.header.uid: file.header for file in files},
        read_attributes=lambda uid: read_attributes(paths[uid]),
    )
    return keep(build_outputs(report, kinds))


def spooled(spool: Spool, outputs: Iterable[Output]) -> list[tuple[Issued, str]]:
    """A `keep` for `build`, which spares the main process their bytes."""
    identities = []

    def contents() -> Iterator[bytes]:
        for output in outputs:
            identities.append(output.identity)
            yield output.content

    try:
        names = spool.write(contents())
    except OSError as error:
        raise StorageFault.of(error) from error
    return list(zip(identities, names, strict=True))


def _differ(first: Raster, second: Raster) -> bool:
    return not np.array_equal(first.displayed(), second.displayed())
