"""Where a breast goes in a network's input, and the way back from there."""

from dataclasses import dataclass
from typing import Annotated, Literal

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat

from cemnode.analysis.boxes import Boxes
from cemnode.errors import UnusableImage
from cemnode.imaging.breast import BreastCrop
from cemnode.imaging.frame import Picture, Shape
from cemnode.settings_file import Strict

Side = Annotated[int, Field(ge=32, le=4096)]
GeometryKind = Literal["breast_crop", "fixed_pixel"]


class Pass(Strict):
    """One test-time view of the input. A scale below 1 shrinks the breast towards the top left."""

    flip: bool = False  # top to bottom; the chest wall stays on the left
    scale: float = Field(default=1, ge=0.25, le=1)


@dataclass(frozen=True)
class Placement:
    """The part of the input that the frame fills. It touches the left edge."""

    whole: Shape
    shape: Shape
    top: int = 0
    flip: bool = False

    def pad(self, planes: Picture) -> Picture:
        """The network's input, from planes of `shape` by channel, row and column."""
        padded = np.zeros((len(planes), *self.whole), planes.dtype)
        rows, columns = self.shape
        padded[:, self.top : self.top + rows, :columns] = planes[:, :: -1 if self.flip else 1]
        return padded

    def boxes_to_frame(self, boxes: Boxes) -> Boxes:
        """Boxes that span the input from 0 to 1, in frame coordinates."""
        corners = (boxes.reshape(-1, 2, 2) * self.whole[::-1] - (0, self.top)) / self.shape[::-1]
        boxes = corners.reshape(-1, 4).clip(0, 1)
        if self.flip:
            boxes[:, [1, 3]] = 1 - boxes[:, [3, 1]]
        return boxes

    def maps_to_frame(self, maps: NDArray[np.float32], shape: Shape) -> NDArray[np.float32]:
        """From maps by class, row and column that span the input, to row, column and class."""
        zoom = np.divide(shape, self.shape)
        rows, columns = np.rint(zoom * self.whole).astype(int)
        top = min(round(self.top * zoom[0]), rows - shape[0])
        enlarged = np.dstack([cv2.resize(plane, (columns, rows)) for plane in maps])
        return enlarged[top : top + shape[0], : shape[1]][:: -1 if self.flip else 1]


class Geometry(Strict):
    """How a breast is fitted into a network's input.

    `breast_crop` stretches it over the input. With `fixed_pixel` the input spans `field_mm`, and
    only a breast that would be cut off is made smaller.
    """

    kind: GeometryKind = "breast_crop"
    rows: Side
    columns: Side
    field_mm: tuple[PositiveFloat, PositiveFloat] = (285, 239.4)

    @property
    def shape(self) -> Shape:
        """The input's rows and columns."""
        return self.rows, self.columns

    def place(self, breast: BreastCrop, each: Pass) -> Placement:
        """Where the breast lies in one pass. Raises `UnusableImage` if it needs a pixel spacing."""
        shares = np.ones(2)
        if self.kind == "fixed_pixel":
            if breast.spacing_mm is None:
                raise UnusableImage("it states no pixel spacing, which the model needs")
            shares = np.divide(breast.frame.extent_mm(breast.spacing_mm), self.field_mm)
            shares /= max(1, *shares)
        rows, columns = (max(1, round(side)) for side in shares * self.shape * each.scale)
        top = (self.rows - rows) // 2 if self.kind == "fixed_pixel" else 0
        return Placement(self.shape, (rows, columns), top, each.flip)
