"""Cut one view out of its DICOM files, in a worker process. Labels in the air are left behind."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from cemnode.analysis.results import Box
from cemnode.errors import UnusableImage
from cemnode.imaging.breast import BreastCrop
from cemnode.imaging.channels import cut_channels
from cemnode.imaging.frame import Frame, Orientation, Picture
from cemnode.pipeline.tasks import Decoder
from cemnode.study.grouping import View
from cemnode.study.roles import Role
from cemtrain.dataset import Polygon, whole_frame


@dataclass(frozen=True)
class Cut:
    recombined: str  # file names
    low_energy: str | None
    digest: str
    outlines: list[Polygon | None]  # None for a box that misses the breast
    extent_mm: tuple[float, float] | None = None
    refusal: str = ""

    @classmethod
    def refused(cls, stem: Path, reason: str, boxes: Sequence[Box]) -> "Cut":
        """It stays in the data set, to count as a miss."""
        blank = _write(stem, "REC", np.zeros((64, 64), np.uint8))
        return cls(blank, None, "", [_corners(np.array(box)) for box in boxes], refusal=reason)


def cut_out(
    decoder: Decoder,
    view: View,
    copies: Mapping[str, Sequence[Path]],
    stem: Path,
    boxes: Sequence[Box],
) -> Cut:
    """Raises `UnusableImage`."""
    header, side = view.recombined, view.position.laterality
    stated = Orientation.from_dicom(header.orientation, side)
    raster = decoder.read_agreed(copies[header.uid])
    breast = cut_channels(raster, None, stated)[Role.RECOMBINED]
    picture, low_energy = _hung(breast, side), None
    if view.low_energy and not view.low_energy.reason:
        with suppress(UnusableImage):
            low = breast.same_region(decoder.read_agreed(copies[view.low_energy.uid]))
            low_energy = _write(stem, "LE", _hung(low, side))
    frame = whole_frame(picture, side)
    return Cut(
        _write(stem, "REC", picture),
        low_energy,
        hashlib.sha256(picture.tobytes()).hexdigest()[:16],
        [_outline(box, breast.frame, frame) for box in boxes],
        breast.frame.extent_mm(header.spacing_mm) if header.spacing_mm else None,
    )


def _hung(breast: BreastCrop, side: str) -> Picture:
    upright = breast.frame.orientation.apply(breast.pixels)
    return np.ascontiguousarray(whole_frame(upright, side).orientation.undo(upright))


def _outline(box: Box, source: Frame, target: Frame) -> Polygon | None:
    (inside,) = target.boxes_to_stored(source.boxes_from_stored([box]).clip(0, 1))
    return _corners(inside) if (inside[2:] - inside[:2] >= 1).all() else None


def _corners(box: np.ndarray) -> Polygon:
    x0, y0, x1, y1 = box.round(1).tolist()
    return [(x0, y0), (x1, y0), (x1, y1), (x0, y1)]


def _write(stem: Path, role: str, picture: Picture) -> str:
    path = stem.with_name(f"{stem.name}_{role}.png")
    path.write_bytes(cv2.imencode(".png", picture)[1].tobytes())
    return path.name
