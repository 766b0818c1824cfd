"""A drawn lesion, and the outlines of shapes and masks."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from cemnode.imaging.frame import Shape
from cemtrain.data.dataset import Polygon

MAX_PIXELS = 400_000_000  # of a mask, or of all frames of a segmentation
ELLIPSE_POINTS = 32
TOLERANCE = 0.5  # in pixels: how far a simplified outline may stray


@dataclass(frozen=True)
class Drawing:
    """One lesion in one image, in pixels whose origin is the image's outer corner."""

    place: str  # the file and the item in it, for messages
    image: str  # the UID or the file name of the image
    outlines: list[Polygon]  # empty for a line or a point
    names: tuple[str, ...]  # what it was called, which may state its pathology
    canvas: Shape | None = None  # the size of the picture that it was drawn on, where known
    is_automatic: bool = False  # a program made it


def rectangle(x0: float, y0: float, x1: float, y1: float) -> Polygon:
    """A box as its four corners."""
    return [(x0, y0), (x1, y0), (x1, y1), (x0, y1)]


def ellipse(centre: NDArray[np.float64], half_axes: ArrayLike) -> Polygon:
    """The outline around `centre`, from the vectors of its two half axes."""
    angles = np.linspace(0, 2 * np.pi, ELLIPSE_POINTS, endpoint=False)
    return as_polygon(centre + np.stack([np.cos(angles), np.sin(angles)], axis=1) @ half_axes)


def simplified(points: ArrayLike) -> Polygon:
    """A closed outline without the points that add nothing to it."""
    exact = np.asarray(points, np.float32).reshape(-1, 2)
    fewer = cv2.approxPolyDP(exact, TOLERANCE, closed=True)
    return as_polygon(fewer if len(fewer) > 2 else exact)


def trace_mask(mask: NDArray[np.bool_]) -> list[Polygon]:
    """The outer outline of each part of a mask, along the edges of its pixels."""
    # A contour runs through the points of a grid, so the grid is made of the pixels' corners.
    corners = cv2.dilate(np.pad(mask, (0, 1)).view(np.uint8), np.ones((2, 2), np.uint8))
    contours, _ = cv2.findContours(corners, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return [simplified(contour) for contour in contours]


def as_polygon(points: ArrayLike) -> Polygon:
    """x, y points to a tenth of a pixel."""
    return [(x, y) for x, y in np.asarray(points, float).reshape(-1, 2).round(1).tolist()]
