"""What worker processes do: everything that touches pixels."""

import hashlib
import signal
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import cv2
import imagecodecs
import numpy as np

from cemnode.analysis.models import Models
from cemnode.analysis.view import ImageAnalysis
from cemnode.errors import UnusableImage
from cemnode.imaging.decode import read_raster
from cemnode.imaging.frame import Frame, Picture
from cemnode.imaging.raster import Raster
from cemnode.pipeline.discovery import Reading, read_headers
from cemnode.pipeline.files import ImageFile, read_attributes
from cemnode.reports.kinds import OutputKind
from cemnode.reports.outputs import Output, OutputFailure, build_outputs, load_builders
from cemnode.reports.render.close_ups import cut
from cemnode.reports.report import Contents, Report
from cemnode.study.disputes import PixelDigest
from cemnode.study.reasons import Reason, ReasonCode
from cemnode.study.roles import SiteRule

THUMBNAIL_SIDE = 480


@dataclass(frozen=True)
class Decoder:
    """The state of a worker that reads pixels, each file within `seconds`."""

    seconds: float

    def prepare(self) -> None:
        """Called once in each worker process."""
        cv2.setNumThreads(0)  # workers already run side by side

    def read(self, path: Path) -> Raster:
        """Raises `UnusableImage`, and ends the process if the time runs out."""
        # The alarm's default action ends the process, even inside a codec's C code.
        signal.setitimer(signal.ITIMER_REAL, self.seconds)
        try:
            return read_raster(path)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    def read_agreed(self, copies: Sequence[Path]) -> Raster:
        """Read an image that may have come more than once. The readable copies must agree."""
        first = None
        problem = UnusableImage("its file is gone")
        for path in copies:
            try:
                raster = self.read(path)
            except UnusableImage as error:
                problem = error
                continue
            if first and not np.array_equal(first.stored, raster.stored):
                raise UnusableImage(str(Reason(ReasonCode.SAME_UID)))
            first = first or raster
        if first is None:
            raise problem
        return first


@dataclass(frozen=True)
class WorkerState(Decoder):
    """What each worker of a node holds."""

    models: Models
    builds: bool = True  # a worker that builds no outputs is spared highdicom's time and memory

    def prepare(self) -> None:
        """Also loads the networks. Raises `BundleError`."""
        super().prepare()
        self.models.prepare()
        if self.builds:
            load_builders()


@dataclass(frozen=True)
class Examination:
    """What one decoding of a file gave."""

    digest: PixelDigest | None  # None if it cannot be decoded
    outcome: ImageAnalysis | Reason


def headers(_: WorkerState, paths: Sequence[Path], rules: Sequence[SiteRule]) -> list[Reading]:
    """Read the headers of many files."""
    return list(read_headers(paths, rules))


def examine(state: WorkerState, image: ImageFile, partner: ImageFile | None) -> Examination:
    """Hash a REC image, and analyse it with its LE `partner`."""
    digest = None
    try:
        raster = state.read(image.path)
        digest = _digest(raster)
        low_energy = state.read(partner.path) if partner else None
        analysis = state.models.analyse(image.header, raster, low_energy)
    except UnusableImage as error:
        return Examination(digest, Reason(ReasonCode.UNUSABLE_IMAGE, (str(error),)))
    return Examination(digest, analysis)


def digest(state: WorkerState, path: Path) -> PixelDigest | None:
    """Hash an image. None if it cannot be decoded."""
    try:
        return _digest(state.read(path))
    except UnusableImage:
        return None


def thumbnail(state: WorkerState, path: Path) -> bytes:
    """The image as a viewer shows it, as a small PNG. Raises `UnusableImage`."""
    picture = state.read(path).displayed()
    scale = THUMBNAIL_SIDE / max(picture.shape)
    rows, columns = (max(1, round(side * scale)) for side in picture.shape)
    small = cv2.resize(picture, (columns, rows), interpolation=cv2.INTER_AREA)
    return cv2.imencode(".png", small)[1].tobytes()


def close_ups(state: WorkerState, image: ImageFile, frames: Sequence[Frame]) -> list[Picture]:
    """The close-up within each of `frames`. Raises `UnusableImage`."""
    raster = state.read(image.path)
    return [cut(raster, frame, image.header.spacing_mm) for frame in frames]


@dataclass(frozen=True)
class BuildJob:
    """All that a worker needs to build the outputs of one result."""

    contents: Contents
    sources: Sequence[ImageFile]  # REC images first
    subject: Path  # the file whose patient and study the outputs take
    kinds: Collection[OutputKind]

    def outputs(
        self, models: Models, on_failure: Callable[[OutputFailure], None]
    ) -> Iterator[Output]:
        """Build them one at a time. A kind that fails costs no other."""
        paths = {file.header.uid: file.path for file in self.sources}
        report = Report(
            **vars(self.contents),
            models=models,
            sources={file.header.uid: file.header for file in self.sources},
            subject=read_attributes(self.subject),
            read_attributes=lambda uid: read_attributes(paths[uid]),
        )
        return build_outputs(report, self.kinds, on_failure)


def build(state: WorkerState, job: BuildJob) -> tuple[list[Output], list[OutputFailure]]:
    """Build the outputs, and send them back whole, with the kinds that failed."""
    failures: list[OutputFailure] = []
    return list(job.outputs(state.models, failures.append)), failures


def _digest(raster: Raster) -> PixelDigest:
    stored = np.ascontiguousarray(raster.stored)
    sums = [stored.sum(axis, np.uint32) for axis in (0, 1)]
    # Together these tell pictures apart as well as a hash of every pixel, in a third of the time.
    checksum = imagecodecs.deflate_crc32(cast(bytes, stored.view(np.uint8).ravel()))
    exact = _hashed(repr((stored.shape, checksum)).encode(), *(each.tobytes() for each in sums))
    if all(np.ptp(each) == 0 for each in sums):  # two blank images are not one picture
        return PixelDigest(exact)
    # Mirroring or turning a picture only reverses or swaps the sums of its rows and its columns.
    profiles = sorted(min(each.tobytes(), each[::-1].tobytes()) for each in sums)
    return PixelDigest(exact, _hashed(*profiles))


def _hashed(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()[:32]
