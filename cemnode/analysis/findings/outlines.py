"""Trace the outline of a finding on a detector's outline map, and measure it."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from cemnode.analysis.boxes import Boxes
from cemnode.analysis.runtime import Array

MAP_SHAPE = (192, 128)
LEVEL = 0.35  # of the map's peak inside the box
REACH = 0.25  # beyond each side of the box, as a share of the box's size
SMALLEST_PART = 0.1  # of the largest part's area
TOLERANCE = 0.6  # in cells of the map: how far a simplified polygon may stray

Outline = list[NDArray[np.float64]]  # polygons of x, y points


def trace(outline_map: Array, box: Boxes) -> Outline:
    """The parts of the map around `box` that reach `LEVEL`. All is in frame coordinates."""
    size = np.array(outline_map.shape[::-1])
    rows, columns = _cells(box, size, REACH)
    around = outline_map[rows, columns]
    in_box = np.zeros(outline_map.shape, bool)
    in_box[_cells(box, size, reach=0)] = True
    chosen = _own_parts(around, in_box[rows, columns])
    # A contour runs through the centres of cells. At twice the size, that is near their edges.
    doubled = chosen.repeat(2, axis=0).repeat(2, axis=1)
    corner = 2 * columns.start, 2 * rows.start
    contours, _ = cv2.findContours(
        doubled, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE, offset=corner
    )
    polygons = []
    for contour in contours:
        simplified = cv2.approxPolyDP(contour, 2 * TOLERANCE, closed=True)
        corners = simplified if len(simplified) >= 3 else contour
        polygons.append((corners[:, 0] + 0.5) / (2 * size))
    return polygons


def longest_axis(outline: Outline) -> NDArray[np.float64]:
    """The two points of an outline that are furthest apart. Both axes must have one unit."""
    points = np.concatenate(outline)
    corners = cv2.convexHull(points.astype(np.float32), returnPoints=False)
    hull = points[np.asarray(corners, int).ravel()]
    distances = np.linalg.norm(hull[:, None] - hull, axis=-1)
    return hull[list(divmod(int(distances.argmax()), len(hull)))]


def measure(stored: Outline, spacing_mm: tuple[float, float] | None) -> dict[str, Any]:
    """The fields of a finding that follow from its outline in the stored matrix."""
    pixel = np.array(spacing_mm or (1, 1))[::-1]
    ends = longest_axis([polygon * pixel for polygon in stored])
    return {
        "outline": [polygon.round(1).tolist() for polygon in stored],
        "long_axis": (ends / pixel).round(1).tolist(),
        "diameter_mm": spacing_mm and round(math.dist(*ends), 1),
    }


def _own_parts(around: Array, in_box: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """What reaches `LEVEL`, less specks and the edges of neighbours, which would lengthen it."""
    heights = around[in_box]
    count, found = cv2.connectedComponents((around >= LEVEL * heights.max()).view(np.uint8))
    parts = np.asarray(found, np.int32)
    areas = np.bincount(parts.ravel())
    areas_in_box = np.bincount(parts[in_box], minlength=count)
    is_kept = (areas_in_box >= areas / 2) & (areas >= SMALLEST_PART * areas[1:].max())
    is_kept[parts[in_box][heights.argmax()]] = True
    is_kept[0] = False
    return is_kept[parts].view(np.uint8)


def _cells(box: Boxes, size: NDArray[np.int_], reach: float) -> tuple[slice, slice]:
    """The rows and columns that the enlarged box touches: at least one of each."""
    margin = reach * (box[2:] - box[:2])
    left, top = np.floor((box[:2] - margin) * size).clip(0, size - 1).astype(int).tolist()
    right, bottom = np.ceil((box[2:] + margin) * size).astype(int)
    return slice(top, max(bottom, top + 1)), slice(left, max(right, left + 1))
