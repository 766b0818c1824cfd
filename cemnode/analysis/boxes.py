"""Overlap between boxes given as x0, y0, x1, y1."""

import numpy as np
from numpy.typing import NDArray

Boxes = NDArray[np.float64]


def areas(boxes: Boxes) -> NDArray[np.float64]:
    return (boxes[..., 2:] - boxes[..., :2]).clip(min=0).prod(axis=-1)


def intersections(box: Boxes, others: Boxes) -> NDArray[np.float64]:
    corners = np.maximum(box[:2], others[:, :2]), np.minimum(box[2:], others[:, 2:])
    return areas(np.concatenate(corners, axis=1))


def iou(box: Boxes, others: Boxes) -> NDArray[np.float64]:
    shared = intersections(box, others)
    return shared / (areas(box) + areas(others) - shared).clip(min=1e-12)
