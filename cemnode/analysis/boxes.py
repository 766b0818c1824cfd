"""Overlap between boxes given as x0, y0, x1, y1."""

import numpy as np
from numpy.typing import NDArray

Boxes = NDArray[np.float64]


def areas(boxes: Boxes) -> NDArray[np.float64]:
    """The area of each box; 0 for one whose corners are the wrong way round."""
    x0, y0, x1, y1 = boxes.T
    return np.maximum(x1 - x0, 0) * np.maximum(y1 - y0, 0)


def intersections(box: Boxes, others: Boxes) -> NDArray[np.float64]:
    """The area that `box` shares with each of the others."""
    x0, y0, x1, y1 = others.T
    width = np.minimum(x1, box[2]) - np.maximum(x0, box[0])
    height = np.minimum(y1, box[3]) - np.maximum(y0, box[1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def iou(box: Boxes, others: Boxes) -> NDArray[np.float64]:
    """The intersection over union of `box` with each of the others."""
    shared = intersections(box, others)
    return shared / (areas(box) + areas(others) - shared).clip(min=1e-12)
