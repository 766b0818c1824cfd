"""Bring a breast from full resolution to a coarse grid."""

from typing import TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

T = TypeVar("T", np.uint8, np.uint16, np.float32)


def resize_by_area(pixels: NDArray[T], shape: tuple[int, int]) -> NDArray[T]:
    """OpenCV's area resize to `shape`, which is rows and columns.

    OpenCV averages along a row one pixel at a time, but over channels several at once. So a large
    matrix is first shrunk downwards alone, with four neighbours as the channels of one pixel.
    """
    rows, columns = pixels.shape
    if rows < 3 * shape[0] or columns < max(4, shape[1]):
        return _resized(pixels, shape)
    if pixels.dtype == np.uint8:  # widened, so that nothing is rounded between the two steps
        wide = resize_by_area(np.multiply(pixels, 256, dtype=np.uint16), shape)
        return np.asarray(cv2.convertScaleAbs(wide, alpha=1 / 256))
    low = np.empty((shape[0], columns), pixels.dtype)
    for part in np.s_[: columns - columns % 4], np.s_[-4:]:
        fours = pixels[:, part].reshape(rows, -1, 4)
        low[:, part] = _resized(fours, (shape[0], fours.shape[1])).reshape(shape[0], -1)
    return _resized(low, shape)


def filled_cells(picture: NDArray[np.uint8], shape: tuple[int, int]) -> NDArray[np.bool_]:
    """Which cells of a grid of `shape` over the picture touch no black pixel."""
    for cells in shape:
        edges = np.arange(cells + 1) * len(picture) / cells
        first, last = np.floor(edges[:-1]).astype(int), np.ceil(edges[1:]).astype(int) - 1
        darkest = picture[first]
        for step in range(1, (last - first).max() + 1):
            np.minimum(darkest, picture[np.minimum(first + step, last)], out=darkest)
        picture = np.asarray(cv2.transpose(darkest), np.uint8)
    return picture > 0


def _resized(pixels: NDArray[T], shape: tuple[int, int]) -> NDArray[T]:
    return np.asarray(cv2.resize(pixels, shape[::-1], interpolation=cv2.INTER_AREA))
