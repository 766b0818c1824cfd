"""Where a breast lies in a stored pixel matrix, and which way it faces."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cemnode.imaging.shrinking import resize_by_area

Picture = NDArray[np.uint8]
Shape = tuple[int, int]  # rows, columns
USUAL_SPACING_MM = (0.1, 0.1)
T = TypeVar("T", bound=np.generic)


@dataclass(frozen=True)
class Orientation:
    """The steps, in this order, that bring the chest wall to the left edge and the head up."""

    transpose: bool = False
    mirror: bool = False
    upend: bool = False

    def apply(self, pixels: NDArray[T]) -> NDArray[T]:
        """A view of stored pixels, turned."""
        turned = pixels.swapaxes(0, 1) if self.transpose else pixels
        return turned[:: -1 if self.upend else 1, :: -1 if self.mirror else 1]

    def undo(self, pixels: NDArray[T]) -> NDArray[T]:
        """A view of turned pixels, as they are stored."""
        turned = pixels[:: -1 if self.upend else 1, :: -1 if self.mirror else 1]
        return turned.swapaxes(0, 1) if self.transpose else turned

    @classmethod
    def from_dicom(cls, directions: tuple[str, ...], laterality: str) -> "Orientation | None":
        """Read Patient Orientation; None when it does not say where the chest wall is."""
        if len(directions) != 2:
            return None
        along_row, along_column = directions
        transpose = along_column[:1] in ("A", "P")
        forward, down = (along_column, along_row) if transpose else (along_row, along_column)
        if forward[:1] not in ("A", "P"):
            return None
        # Without a head or foot direction (CC), the lateral side is hung at the top.
        upend = "H" in down or ("F" not in down and down[:1] == laterality)
        return cls(transpose, forward[0] == "P", upend)


@dataclass(frozen=True)
class Frame:
    """A crop of the stored matrix with its orientation.

    Frame coordinates run from 0 to 1 over the oriented crop, so they hold at every network size.
    Stored coordinates are DICOM's: (0, 0) is the outer corner of the first pixel.
    """

    left: int
    top: int
    width: int
    height: int
    orientation: Orientation

    def crop(self, pixels: NDArray[T]) -> NDArray[T]:
        """The part of a stored matrix that the frame covers, not turned."""
        return pixels[self.top : self.top + self.height, self.left : self.left + self.width]

    def extent_mm(self, spacing_mm: tuple[float, float]) -> tuple[float, float]:
        """Height and width as oriented. The spacing is down and across the stored matrix."""
        extent = self.height * spacing_mm[0], self.width * spacing_mm[1]
        return extent[::-1] if self.orientation.transpose else extent

    def resize(self, crop: Picture, shape: Shape) -> Picture:
        """Stretch the cropped pixels to `shape`, chest wall on the left."""
        small = resize_by_area(crop, shape[::-1] if self.orientation.transpose else shape)
        return np.ascontiguousarray(self.orientation.apply(small))

    def points_from_stored(self, points: ArrayLike) -> NDArray[np.float64]:
        """x, y points from stored to frame coordinates."""
        unit = (np.asarray(points, float) - (self.left, self.top)) / (self.width, self.height)
        return self._flip(unit[..., ::-1] if self.orientation.transpose else unit)

    def points_to_stored(self, points: ArrayLike) -> NDArray[np.float64]:
        """x, y points from frame to stored coordinates."""
        unit = self._flip(np.asarray(points, float))
        unit = unit[..., ::-1] if self.orientation.transpose else unit
        return unit * (self.width, self.height) + (self.left, self.top)

    def boxes_from_stored(self, boxes: ArrayLike) -> NDArray[np.float64]:
        """Boxes from stored to frame coordinates."""
        return _as_boxes(self.points_from_stored(np.reshape(boxes, (-1, 2, 2))))

    def boxes_to_stored(self, boxes: ArrayLike) -> NDArray[np.float64]:
        """Boxes from frame to stored coordinates."""
        return _as_boxes(self.points_to_stored(np.reshape(boxes, (-1, 2, 2))))

    def _flip(self, unit: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.where((self.orientation.mirror, self.orientation.upend), 1 - unit, unit)


def _as_boxes(corners: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.sort(corners, axis=1).reshape(-1, 4)
