"""Cut one view out of its DICOM files, in a worker process. Labels in the air are left behind."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from cemnode.errors import UnusableImage
from cemnode.imaging.breast import BreastCrop
from cemnode.imaging.channels import Channels
from cemnode.imaging.frame import Frame, Orientation, Picture
from cemnode.imaging.intensity import Intensity
from cemnode.pipeline.tasks import Decoder
from cemnode.study.grouping import View
from cemnode.study.roles import Role
from cemtrain.data.dataset import Polygon, whole_frame
from cemtrain.data.drawings.shapes import as_polygon
from cemtrain.data.lesions import filled


@dataclass(frozen=True)
class Cut:
    """The pictures written for one view, and its outlines in their pixels."""

    recombined: str  # file names
    low_energy: str | None
    digest: str
    outlines: list[Polygon | None]  # None for one that misses the breast
    extent_mm: tuple[float, float] | None = None
    refusal: str = ""
    window_free: dict[Role, str] = field(default_factory=dict)  # file names

    @classmethod
    def refused(cls, stem: Path, reason: str, outlines: Sequence[Polygon]) -> "Cut":
        """A blank picture for a view that the node refuses, which stays to count as a miss."""
        blank = _write(stem, "REC", np.zeros((64, 64), np.uint8))
        return cls(blank, None, "", list(outlines), refusal=reason)


def cut_out(
    decoder: Decoder,
    view: View,
    copies: Mapping[str, Sequence[Path]],
    stem: Path,
    outlines: Sequence[Polygon],
) -> Cut:
    """Write the view's pictures under the name `stem`. Raises `UnusableImage`."""
    header = view.recombined
    side = view.position.laterality
    stated = Orientation.from_dicom(header.orientation, side)
    channels = Channels.cut(decoder.read_agreed(copies[header.uid]), None, stated)
    breast = channels.recombined
    window_free = {Role.RECOMBINED: channels.scaled(Role.RECOMBINED, Intensity.TEXTURE)}
    low_energy = None
    if view.low_energy and not view.low_energy.reason:
        with suppress(UnusableImage):
            low = breast.same_region(decoder.read_agreed(copies[view.low_energy.uid]))
            paired = Channels(breast, low)
            window_free[Role.LOW_ENERGY] = paired.scaled(Role.LOW_ENERGY, Intensity.TEXTURE)
            low_energy = _write(stem, "LE", _hung(low, side))
    picture = _hung(breast, side)
    frame = whole_frame(picture, side)
    return Cut(
        _write(stem, "REC", picture),
        low_energy,
        hashlib.sha256(picture.tobytes()).hexdigest()[:16],
        [_moved(outline, breast.frame, frame, picture) for outline in outlines],
        breast.frame.extent_mm(header.spacing_mm) if header.spacing_mm else None,
        window_free={
            role: _write(stem, f"{role}_window_free", _hung(crop, side))
            for role, crop in window_free.items()
        },
    )


def _hung(breast: BreastCrop, side: str) -> Picture:
    upright = breast.frame.orientation.apply(breast.pixels)
    return np.ascontiguousarray(whole_frame(upright, side).orientation.undo(upright))


def _moved(outline: Polygon, source: Frame, target: Frame, picture: Picture) -> Polygon | None:
    """From the stored matrix into `picture`, cut off at its edges."""
    points = target.points_to_stored(source.points_from_stored(outline).clip(0, 1))
    has_extent = (np.ptp(points, axis=0) >= 1).all()
    covered = filled([points / picture.shape[::-1]], (picture.shape[0], picture.shape[1]))
    return as_polygon(points) if has_extent and picture[covered].any() else None


def _write(stem: Path, role: str, picture: Picture) -> str:
    path = stem.with_name(f"{stem.name}_{role}.png")
    path.write_bytes(cv2.imencode(".png", picture)[1].tobytes())
    return path.name
