"""What one view shows of a lesion, in millimetres from the nipple."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from cemnode.analysis.findings.outlines import Outline, longest_axis
from cemnode.analysis.results import Finding
from cemnode.imaging.frame import USUAL_SPACING_MM, Frame
from cemnode.imaging.nipple import Nipple
from cemnode.study.position import Position

Points = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Projection:
    """One view of a breast, hung with the chest wall on the left."""

    position: Position
    frame: Frame
    nipple: Nipple
    spacing_mm: tuple[float, float] | None
    knows_top: bool  # whether the header says which edge is the upper or outer one
    gantry_degrees: float | None = None  # from the vertical

    @property
    def extent_mm(self) -> Points:
        """The frame's width and height. Without a spacing they only serve to compare views."""
        return np.array(self.frame.extent_mm(self.spacing_mm or USUAL_SPACING_MM)[::-1])

    @property
    def length_mm(self) -> float:
        """From the nipple straight back to the edge of the image."""
        return float(self.nipple.x * self.extent_mm[0])

    @property
    def tilt(self) -> float:
        """How the line behind the nipple rises, in radians. From above, it runs straight back."""
        return 0 if self.position.is_from_above else self.nipple.tilt

    def from_nipple(self, stored: Points) -> Points:
        """Stored points as mm from the nipple: towards the chest wall, and towards the top."""
        nipple = self.nipple.x, self.nipple.y
        return (nipple - self.frame.points_from_stored(stored)) * self.extent_mm


@dataclass(frozen=True, eq=False)
class Sighting:
    """The marks of one view that belong to one lesion, strongest first."""

    projection: Projection
    marks: Sequence[Finding]

    @property
    def score(self) -> float:
        """The score of its strongest mark."""
        return self.marks[0].score

    @cached_property
    def polygons(self) -> Outline:
        """Its outlines from the nipple. The box stands in where a mark has none."""
        stored = [polygon for mark in self.marks for polygon in mark.outline or [_corners(mark)]]
        return [self.projection.from_nipple(np.array(polygon)) for polygon in stored]

    @cached_property
    def centre(self) -> Points:
        """The centre of its area, from the nipple."""
        moments = [cv2.moments(polygon.astype(np.float32)) for polygon in self.polygons]
        area, x, y = (sum(each[key] for each in moments) for key in ("m00", "m10", "m01"))
        return np.array([x, y]) / area if area else np.concatenate(self.polygons).mean(axis=0)

    @property
    def distance(self) -> float:
        """From the nipple to its centre."""
        return float(np.hypot(*self.centre))

    @property
    def depth(self) -> float:
        """How far its centre lies behind the nipple, from 0 there to 1 at the chest wall.

        The chest wall of an oblique view lies between the image's edge and a line square to the
        one behind the nipple, so the depth is the mean of what both give.
        """
        view = self.projection
        back, up = self.centre
        along = back * np.cos(view.tilt) + up * np.sin(view.tilt)
        by_nipple_line = along * np.cos(view.tilt) / view.length_mm
        by_edge = 1 - (view.length_mm - back) / view.extent_mm[0]
        return float(by_nipple_line + by_edge) / 2

    def above_nipple_line(self, tilt: float) -> float:
        """The mm by which its centre lies above a line that rises by `tilt` from the nipple."""
        back, up = self.centre
        return float(up * np.cos(tilt) - back * np.sin(tilt))

    @cached_property
    def span(self) -> float:
        """The longest distance within it."""
        return float(np.linalg.norm(np.diff(longest_axis(self.polygons), axis=0)))

    @property
    def diameter_mm(self) -> float | None:
        """`span`, if that rests on outlines and on a stated spacing."""
        is_measured = self.projection.spacing_mm and all(mark.outline for mark in self.marks)
        return self.span if is_measured else None


def _corners(mark: Finding) -> list[tuple[float, float]]:
    x0, y0, x1, y1 = mark.box
    return [(x0, y0), (x1, y0), (x1, y1), (x0, y1)]
