"""Pictures of a breast for the sheets: the whole view, and the close-up of a mark.

All hang as usual: a right breast has its chest wall at the right edge.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image, ImageDraw

from cemnode.analysis.runtime import Array
from cemnode.analysis.view import ViewAnalysis
from cemnode.imaging.frame import Frame, Picture
from cemnode.reports.marks import Mark, Polyline
from cemnode.reports.render.drawing import OPACITY, WHITE, YELLOW, Colour, write

GUTTER = 70  # in front of the nipple, for the labels of marks
LABEL_PITCH = 38
SCALE_BAR_MM = 10
DISPLAY_GREYS = np.rint(255 * np.linspace(0, 1, 256) ** 0.85).astype(np.uint8)


@dataclass(frozen=True)
class _Place:
    """Where a frame of the stored matrix is drawn on a canvas."""

    frame: Frame
    corner: tuple[int, int]
    size: tuple[int, int]
    is_mirrored: bool

    def hung(self, pixels: np.ndarray, interpolation: int) -> np.ndarray:
        resized = cv2.resize(pixels, self.size, interpolation=interpolation)
        return cv2.flip(resized, 1) if self.is_mirrored else resized

    def outlines(self, mark: Mark) -> list[Polyline]:
        lines = [self.frame.points_from_stored(line) for line in mark.outlines]
        if self.is_mirrored:
            lines = [line * (-1, 1) + (1, 0) for line in lines]
        return [line * self.size + self.corner for line in lines]

    def draw(self, canvas: Image.Image, mark: Mark, width: int) -> None:
        for line in self.outlines(mark):
            ImageDraw.Draw(canvas).line(line.ravel().tolist(), YELLOW, width)


def scale_to_fit(views: Sequence[ViewAnalysis], size: tuple[int, int]) -> float:
    """The pixels per millimetre at which every view fits a panel."""
    return min(min(size[1] / v.extent_mm[0], (size[0] - GUTTER) / v.extent_mm[1]) for v in views)


def panel(
    view: ViewAnalysis,
    size: tuple[int, int],
    pixels_per_mm: float,
    marks: Sequence[Mark] = (),
    heats: Sequence[tuple[Array, Colour]] = (),
) -> Image.Image:
    """The whole breast with `marks`, under maps that span it and run from 0 to 1."""
    rows, columns = (max(1, int(side * pixels_per_mm)) for side in view.extent_mm)
    is_right = view.result.laterality == "R"
    corner = size[0] - columns if is_right else 0, (size[1] - rows) // 2
    place = _Place(view.frame, corner, (columns, rows), is_right)

    is_much_larger = len(view.picture) > 2 * rows
    grey = place.hung(view.picture, cv2.INTER_AREA if is_much_larger else cv2.INTER_LINEAR)
    breast = Image.fromarray(cv2.LUT(grey, DISPLAY_GREYS)).convert("RGB")
    for heat, colour in heats:
        alpha = place.hung((heat * 255 * OPACITY).astype(np.uint8), cv2.INTER_CUBIC) * (grey > 0)
        x, y, width, height = cv2.boundingRect(alpha)  # blending is slow, and most heat is local
        breast.paste(colour, (x, y), Image.fromarray(alpha).crop((x, y, x + width, y + height)))
    canvas = Image.new("RGB", size)
    canvas.paste(breast, corner)
    _draw_marks(canvas, place, marks)
    return canvas


def _draw_marks(canvas: Image.Image, place: _Place, marks: Sequence[Mark]) -> None:
    """Outlines, each with a line to its label in the gutter, so that no text covers the breast."""
    edge = place.corner[0] - 2 if place.is_mirrored else place.size[0] + 2

    def nearest_to_gutter(mark: Mark) -> tuple[float, float]:
        points = np.concatenate(place.outlines(mark))
        x, y = points[abs(points[:, 0] - edge).argmin()]
        return x, y

    level = -LABEL_PITCH // 2
    for rank, mark in enumerate(sorted(marks, key=lambda mark: nearest_to_gutter(mark)[1])):
        x, y = nearest_to_gutter(mark)
        lowest = canvas.height - LABEL_PITCH * (len(marks) - rank) + LABEL_PITCH // 2
        level = min(max(int(y), level + LABEL_PITCH), lowest)
        place.draw(canvas, mark, width=2)
        ImageDraw.Draw(canvas).line((x, y, edge, level), YELLOW)
        left = edge - GUTTER + 4 if place.is_mirrored else edge + 3
        write(canvas, (left, level - 18), mark.tracking_id, 14, YELLOW)
        write(canvas, (left, level - 2), f"{mark.finding.score:.2f}", 16, YELLOW)


def close_up(picture: Picture, frame: Frame, mark: Mark, is_outlined: bool) -> Image.Image:
    """The `picture` that `frame` cut out around `mark`."""
    rows, columns = picture.shape
    place = _Place(frame, (0, 0), (columns, rows), mark.view.laterality == "R")
    canvas = Image.fromarray(place.hung(picture, cv2.INTER_NEAREST)).convert("RGB")
    if is_outlined:
        place.draw(canvas, mark, width=1)
    return canvas


def add_scale_bar(canvas: Image.Image, width_mm: float) -> None:
    """Draw it in the lower left corner of a picture that is `width_mm` wide."""
    end = 8 + SCALE_BAR_MM * canvas.width / width_mm
    ImageDraw.Draw(canvas).line((8, canvas.height - 8, end, canvas.height - 8), WHITE, 2)
    write(canvas, (8, canvas.height - 27), f"{SCALE_BAR_MM} mm", 13)
