"""Numbers that describe how a REC image was acquired and processed, for noticing drift."""

from collections.abc import Iterable, Mapping
from statistics import geometric_mean

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from cemnode.imaging.breast import BreastCrop
from cemnode.imaging.raster import Raster

TILE = 48  # pixels along each side
MAX_TILES = 64
LEAST_DETAIL = 1e-3  # of the coarsest detail; keeps the ratios finite


def image_statistics(breast: BreastCrop) -> dict[str, float]:
    """Positive numbers by name, from the stored values at full resolution, whatever the window.

    `noise` is the typical detail between neighbouring pixels, and `texture` that between blocks
    of 4 by 4. `fineness` and `sharpness` set each of those against the next coarser detail.
    A breast that is flat, or too small to measure, has none.
    """
    tiles = _tiles(breast)
    if not len(tiles):
        return {}
    details = []
    for _ in range(4):
        details.append(_detail(tiles))
        tiles = tiles[:, ::2] + tiles[:, 1::2]
        tiles = (tiles[:, :, ::2] + tiles[:, :, 1::2]) / 4
    if not details[-1] > 0:
        return {}
    of_1, of_2, of_4, of_8 = np.maximum(details, LEAST_DETAIL * details[-1])
    return _rounded(
        {"noise": of_1, "texture": of_4, "fineness": of_1 / of_2, "sharpness": of_4 / of_8}
    )


def exam_statistics(views: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """The geometric means of `image_statistics`, over the views that have any."""
    measured = [view for view in views if view]
    names = measured[0] if measured else ()
    return _rounded({name: geometric_mean(view[name] for view in measured) for name in names})


def _rounded(statistics: Mapping[str, float]) -> dict[str, float]:
    return {name: float(f"{value:.4g}") for name, value in statistics.items()}


def _tiles(breast: BreastCrop) -> NDArray[np.float32]:
    """The values of squares that lie in the breast, spread evenly over it."""
    if min(breast.pixels.shape) < TILE:
        return np.empty((0, TILE, TILE), np.float32)
    source = breast.source or Raster.from_picture(breast.pixels)
    shown, stored = (
        sliding_window_view(pixels, (TILE, TILE))[::TILE, ::TILE]
        for pixels in (breast.pixels, source.stored)
    )
    corners = shown[:, :, :: TILE - 1, :: TILE - 1]
    inside = np.argwhere(corners.all(axis=(2, 3)))
    chosen = np.linspace(0, len(inside) - 1, min(len(inside), MAX_TILES)).astype(int)
    rows, columns = inside[chosen].T
    tiles = source.values[stored[rows, columns]]
    return tiles[np.isfinite(tiles).all(axis=(1, 2))]


def _detail(tiles: NDArray[np.float32]) -> float:
    """How far a pixel is from the mean of its neighbours. The median tile passes over lesions."""
    around = tiles[:, :-2, 1:-1] + tiles[:, 2:, 1:-1] + tiles[:, 1:-1, :-2] + tiles[:, 1:-1, 2:]
    return float(np.median(np.abs(tiles[:, 1:-1, 1:-1] - around / 4).mean(axis=(1, 2))))
