"""Overlap between boxes given as x0, y0, x1, y1."""

import numpy as np
from numpy.typing import NDArray

Boxes = NDArray[np.float64]


def areas(boxes: Boxes) -> NDArray[np.float64]:
    """The area of each box; 0 for one whose corners are the wrong way round."""
    return (boxes[..., 2:] - boxes[..., :2]).clip(min=0).prod(axis=-1)


def intersections(box: Boxes, others: Boxes) -> NDArray[np.float64]:
    """The area that `box` shares with each of the others."""
    corners = np.maximum(box[:2], others[:, :2]), np.minimum(box[2:], others[:, 2:])
    return areas(np.concatenate(corners, axis=1))


def iou(box: Boxes, others: Boxes) -> NDArray[np.float64]:
    """The intersection over union of `box` with each of the others."""
    shared = intersections(box, others)
    return shared / (areas(box) + areas(others) - shared).clip(min=1e-12)
