"""Find the nipple in a recombined image, whether it is in profile or not.

Each point near the front of the breast gets a few measurements, and their weighted sum is the
log-odds that the nipple is there. `benchmarks/nipple.py` fits the weights and measures the result.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from cemnode.imaging.frame import Picture
from cemnode.imaging.raster import percentile

GRID = (240, 144)  # the breast is stretched to this, which makes a cell about a millimetre
DEEPEST = 36  # cells under the skin
NEAR = 10  # cells; a nipple this close to the chosen point counts for its certainty
CERTAIN = 0.6
AXIS_REACH = 0.6  # of the breast's length: the part behind the nipple that shows its axis
# One for each of `candidates`' measurements, then the log-odds that no nipple shows.
WEIGHTS = np.array(
    [1.7, 2.02, 0.12, 0.55, 0.3, 4.39, -5.54, 2.83, -8.26, 18.5, -7.88, 0.78, 5.43, -1.4, 24.51]
)

Plane = NDArray[np.float32]


@dataclass(frozen=True)
class Nipple:
    """The likeliest place of the nipple, in frame coordinates."""

    x: float
    y: float
    certainty: float  # the probability that it is within about a centimetre
    tilt: float  # in radians: how the breast's axis rises from it towards the chest wall

    @property
    def is_found(self) -> bool:
        """Whether it is certain enough to measure from."""
        return self.certainty >= CERTAIN


def find_nipple(picture: Picture, is_from_above: bool) -> Nipple:
    """`picture` is a breast in true proportions, with the chest wall left, either way up."""
    cells, measurements = candidates(picture, is_from_above)
    logits = measurements @ WEIGHTS[:-1]
    odds = np.exp(logits - logits.max())
    total = odds.sum() + np.exp(WEIGHTS[-1] - logits.max())
    chances = np.zeros(GRID, np.float32)
    chances[cells[:, 0], cells[:, 1]] = odds / odds.sum()
    peak = np.unravel_index(_blurred(chances, NEAR / 3).argmax(), GRID)
    near = odds * (np.hypot(*(cells - peak).T) <= NEAR)
    y, x = (np.average(cells, axis=0, weights=near) + 0.5) / GRID
    return Nipple(float(x), float(y), float(near.sum() / total), _tilt(picture, x, y))


def candidates(
    picture: Picture, is_from_above: bool
) -> tuple[NDArray[np.int_], NDArray[np.float32]]:
    """The row and column of each cell that could be the nipple, and its measurements."""
    grey = cv2.resize(picture, GRID[::-1], interpolation=cv2.INTER_AREA).astype(np.float32)
    cover = cv2.resize(np.sign(picture) * 255, GRID[::-1], interpolation=cv2.INTER_AREA) / 255
    inside = (cover > 0.5).astype(np.uint8)
    # The crop is tight, so air lies beyond three of its edges.
    padded = cv2.copyMakeBorder(inside, 1, 1, 0, 1, cv2.BORDER_CONSTANT, value=(0,))
    depth = cv2.distanceTransform(padded, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[1:-1, :-1]
    to_core = cv2.distanceTransform((depth < 16).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    protrusion = (to_core - 16.5).clip(0, 4) * inside

    def mean_over(sigma: float) -> Plane:
        return _blurred(grey, sigma) / _blurred(cover.astype(np.float32), sigma).clip(min=1e-3)

    small, medium, large = map(mean_over, (1.5, 3.5, 9))
    detail = (small - large) * inside
    unit = max(percentile(np.abs(detail[inside > 0]), 50), 1e-3)
    halo = _blurred((-detail / unit).clip(min=0), 5)

    front = inside @ np.arange(GRID[1]) ** 4.0  # of each row
    axis = np.average(np.arange(GRID[0]), weights=front)
    chosen = (inside > 0) & (depth <= DEEPEST) & (np.arange(GRID[1]) > GRID[1] / 3)
    rows, columns = np.nonzero(chosen)
    below = (rows - axis) / GRID[0] * (1 if axis > (GRID[0] - 1) / 2 else -1)
    is_oblique = not is_from_above
    measurements = [
        np.sqrt(_blurred(protrusion, 2)[chosen]),
        np.sqrt(_blurred(protrusion, 12)[chosen]),  # a corner of the picture stands out more widely
        np.arcsinh(detail[chosen] / unit),
        np.arcsinh((medium - large)[chosen] / unit),
        np.log1p(halo[chosen]),
        np.log1p(_blurred(np.abs(small - medium) * inside / unit, 3)[chosen]),
        np.log1p(_blurred(np.abs(detail) / unit, 12)[chosen]),
        np.log1p(depth[chosen]),
        depth[chosen] / DEEPEST,
        columns / GRID[1],
        10 * below**2 * is_from_above,
        10 * below**2 * is_oblique,
        below * is_oblique,
        np.abs(below) * is_oblique,
    ]
    return np.column_stack([rows, columns]), np.array(measurements, np.float32).T


def _tilt(picture: Picture, x: float, y: float) -> float:
    """The direction from the nipple to the centre of the tissue around it."""
    rows, columns = np.nonzero(picture[::4, ::4])
    back = x * picture.shape[1] - 4 * columns
    up = y * picture.shape[0] - 4 * rows
    near = np.hypot(back, up) <= AXIS_REACH * picture.shape[1]
    return float(np.arctan2(up[near].sum(), back[near].sum()))


def _blurred(plane: NDArray[np.floating], sigma: float) -> Plane:
    blurred = cv2.GaussianBlur(plane, (0, 0), sigma, borderType=cv2.BORDER_CONSTANT)
    return np.asarray(blurred, np.float32)
