"""Pictures of a breast for the sheets: the whole view, and the close-up of a lesion.

All hang as usual: a right breast has its chest wall at the right edge.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
from numpy.typing import NDArray

from cemnode.analysis.runtime import Array
from cemnode.analysis.view import ViewAnalysis
from cemnode.imaging.frame import Frame, Picture
from cemnode.reports.marks import LesionView
from cemnode.reports.render.drawing import OPACITY, WHITE, YELLOW, Colour, tint, write
from cemnode.reports.render.layout import Block, Rgb, blank

Pixel = tuple[int, ...]  # x, y
Border = list[NDArray[np.int32]]  # closed lines of x, y points

GUTTER = 76  # in front of the nipple, for the labels of lesions
LABEL_PITCH = 40
LEADER: Colour = (160, 152, 44)  # dimmer than the outlines that it may cross
SCALE_BAR_MM = 10
DISPLAY_GREYS = np.rint(255 * np.linspace(0, 1, 256) ** 0.85).astype(np.uint8)


@dataclass(frozen=True)
class _Place:
    """How a frame of the stored matrix is drawn."""

    frame: Frame
    size: tuple[int, int]  # width and height
    is_mirrored: bool

    def hung(self, pixels: np.ndarray, interpolation: int) -> np.ndarray:
        resized = cv2.resize(pixels, self.size, interpolation=interpolation)
        return cv2.flip(resized, 1) if self.is_mirrored else resized

    def border(self, shown: LesionView) -> Border:
        """The closed lines around all that a lesion's marks cover."""
        covered = np.zeros(self.size[::-1], np.uint8)
        for outline in shown.outlines:
            line = self.frame.points_from_stored(outline)
            if self.is_mirrored:
                line = line * (-1, 1) + (1, 0)
            points = (line * self.size).clip(0, np.subtract(self.size, 1))
            cv2.fillPoly(covered, [points.astype(np.int32)], 1)
        lines, _ = cv2.findContours(covered, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        return [np.asarray(line[:, 0], np.int32) for line in lines]


class Panel:
    """A view's whole breast, at a scale in pixels per millimetre."""

    def __init__(self, view: ViewAnalysis, scale: float) -> None:
        rows, columns = (max(1, int(side * scale)) for side in view.extent_mm)
        maps = view.image.maps
        self._place = _Place(maps.frame, (columns, rows), view.result.laterality == "R")
        interpolation = cv2.INTER_AREA if len(maps.picture) > 2 * rows else cv2.INTER_LINEAR
        self._grey = cv2.LUT(self._place.hung(maps.picture, interpolation), DISPLAY_GREYS)

    def drawn(
        self,
        least_size: tuple[int, int],
        lesions: Sequence[LesionView] = (),
        heats: Sequence[tuple[Array, Colour]] = (),
    ) -> Block:
        """The breast with `lesions`, under maps that span it and run from 0 to 1."""
        breast = np.asarray(cv2.cvtColor(self._grey, cv2.COLOR_GRAY2RGB), np.uint8)
        for heat, colour in heats:
            alpha = self._place.hung((heat * 255 * OPACITY).astype(np.uint8), cv2.INTER_CUBIC)
            tint(breast, alpha * (self._grey > 0), colour)
        block = Block.of(self._labelled(breast, lesions) if lesions else breast)
        spare_width, spare_height = np.subtract(least_size, (block.width, block.height)).clip(0)
        left = spare_width if self._place.is_mirrored else 0
        top = spare_height // 2
        return block.padded(left, top, spare_width - left, spare_height - top)

    def _labelled(self, breast: Rgb, lesions: Sequence[LesionView]) -> Rgb:
        """Each lesion has a line to its label in the gutter, so that no text covers the breast."""
        columns, rows = self._place.size
        height = max(rows, LABEL_PITCH * len(lesions))
        canvas = blank(columns + GUTTER, height)
        left = GUTTER if self._place.is_mirrored else 0
        canvas[:rows, left : left + columns] = breast
        edge, text_left = (GUTTER - 2, 6) if self._place.is_mirrored else (columns + 2, columns + 6)

        borders = [
            [line + np.array((left, 0), np.int32) for line in self._place.border(each)]
            for each in lesions
        ]
        for shown, border, (start, end) in zip(
            lesions, borders, leaders(borders, edge, height), strict=True
        ):
            mark = shown.strongest
            write(canvas, (text_left, end[1] - 18), mark.tracking_id, 14, YELLOW)
            write(canvas, (text_left, end[1]), f"{mark.finding.score:.2f}", 15, YELLOW)
            cv2.line(canvas, start, end, LEADER, lineType=cv2.LINE_AA)
            cv2.polylines(canvas, border, isClosed=True, color=YELLOW, lineType=cv2.LINE_AA)
        return canvas


def leaders(borders: Sequence[Border], edge: int, height: int) -> list[tuple[Pixel, Pixel]]:
    """For each border, a line from it to a level of its own on the column `edge`.

    Each is the shortest that keeps clear of the other lesions, so that it is plain which it names.
    """
    points = [np.concatenate(border) for border in borders]
    boxes = [np.add(cv2.boundingRect(each), (-3, -3, 6, 6)).tolist() for each in points]
    free = [(edge, y) for y in range(LABEL_PITCH // 2, height - LABEL_PITCH // 2 + 1, LABEL_PITCH)]

    def cost(own: int, line: tuple[Pixel, Pixel]) -> tuple[int, float]:
        crossed = sum(cv2.clipLine(box, *line)[0] for n, box in enumerate(boxes) if n != own)
        return crossed, math.dist(*line)

    lines = {}
    for own in sorted(range(len(points)), key=lambda n: abs(points[n][:, 0] - edge).min()):
        starts = (points[own][np.hypot(*(points[own] - end).T).argmin()].tolist() for end in free)
        lines[own] = min(zip(map(tuple, starts), free, strict=True), key=partial(cost, own))
        free.remove(lines[own][1])
    return [lines[own] for own in range(len(points))]


def scale_to_fit(views: Sequence[ViewAnalysis], size: tuple[int, int]) -> float:
    """The pixels per millimetre at which every view fits this width and height."""
    width, height = size
    return min(min(height / view.extent_mm[0], width / view.extent_mm[1]) for view in views)


def close_up(picture: Picture, frame: Frame, shown: LesionView, is_outlined: bool) -> Rgb:
    """The `picture` that `frame` cut out around a lesion, with a scale bar if it has a scale."""
    rows, columns = picture.shape
    place = _Place(frame, (columns, rows), shown.strongest.view.laterality == "R")
    grey = place.hung(picture, cv2.INTER_NEAREST)
    canvas = np.asarray(cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB), np.uint8)
    if is_outlined:
        cv2.polylines(canvas, place.border(shown), isClosed=True, color=YELLOW)
    if shown.spacing_mm and min(rows, columns) > 60:
        _, width_mm = frame.extent_mm(shown.spacing_mm)
        write(canvas, (4, rows - 26), f"{SCALE_BAR_MM} mm", 13)
        canvas[rows - 7 : rows - 5, 4 : 4 + round(SCALE_BAR_MM * columns / width_mm)] = WHITE
    return canvas
