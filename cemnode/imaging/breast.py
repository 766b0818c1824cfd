"""Cut the breast out of a recombined image. Training and serving both start here."""

from dataclasses import dataclass, field, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from cemnode.errors import UnusableImage
from cemnode.imaging.frame import Frame, Orientation, Picture, Shape
from cemnode.imaging.outline import fill_to_chest_wall, outline_breast
from cemnode.imaging.raster import Raster, Stored, look_up, percentile

BASELINE_GREY = 46  # unenhanced tissue is moved here, where the public images have it
BASELINE_PERCENTILE = 25  # low enough to lie in fat, also under marked enhancement
MAX_BASELINE = 160  # as shown; the public images reach 80, and a window may centre on fat
BACKGROUND_TOLERANCE = 6.5  # grey levels; lossy exports ring this much around the skin line
MAX_RINGING = 0.15  # of what is not air; the public images reach 0.06
SEARCH_SIZE = 384  # cells along the longer side while looking for the breast
MIN_BREAST_PIXELS = 64  # along each side


@dataclass(frozen=True)
class BreastCrop:
    """The breast at full resolution, not yet turned, with everything around it black."""

    pixels: Picture
    frame: Frame
    spacing_mm: tuple[float, float] | None = None
    source: Raster | None = field(default=None, repr=False)  # the stored values under `pixels`

    def resized(self, shape: Shape) -> Picture:
        """The crop stretched to `shape`, with the chest wall on the left."""
        return self.frame.resize(self.pixels, shape)

    def sketched(self, shape: Shape) -> Picture:
        """Like `resized` but quicker, for display only: it may be off by a stored pixel."""
        rows, columns = (side // 2 for side in self.pixels.shape)
        if not max(shape) <= max(rows, columns) < 2 * max(shape):
            return self.resized(shape)
        even = self.pixels[: 2 * rows, : 2 * columns]
        halved = cv2.resize(even, (columns, rows), interpolation=cv2.INTER_AREA)
        turned = np.ascontiguousarray(self.frame.orientation.apply(np.asarray(halved, np.uint8)))
        return np.asarray(cv2.resize(turned, shape[::-1]), np.uint8)

    def same_region(self, other: Raster) -> "BreastCrop":
        """The same breast in another image of the same matrix, such as the low-energy one."""
        source = other.cropped(self.frame)
        inside = fill_to_chest_wall((self.pixels > 0).view(np.uint8), self.frame.orientation)
        return replace(self, pixels=source.displayed() * inside, source=source)


def find_breast(image: Raster, stated: Orientation | None = None) -> BreastCrop:
    """The breast under the image's own window, shifted so that fat is at `BASELINE_GREY`.

    `stated` is the orientation in the header. Raises `UnusableImage`.
    """
    if min(image.stored.shape) < MIN_BREAST_PIXELS:
        raise UnusableImage("the image is too small to hold a breast")
    step = max(1, round(max(image.stored.shape) / SEARCH_SIZE))
    rows, row_edges = _grid(image.stored.shape[0], step)
    columns, column_edges = _grid(image.stored.shape[1], step)
    cells = image.stored[rows].take(columns, axis=1)
    air, is_tissue = _separate_air(image, cells)
    tissue = is_tissue.take(cells)
    mask, orientation = outline_breast(tissue.view(np.uint8), stated)
    baseline = percentile(image.levels.take(cells[tissue & (mask > 0)]), BASELINE_PERCENTILE)
    _check_baseline(baseline, air, image.windowed)

    # The margin lets the full-resolution pass find the true skin line.
    mask = np.asarray(cv2.dilate(mask, np.ones((5, 5), np.uint8)), np.uint8)
    left, top, width, height = cv2.boundingRect(mask)
    ys = row_edges[top : top + height + 1]
    xs = column_edges[left : left + width + 1]
    region = image.stored[ys[0] : ys[-1], xs[0] : xs[-1]]
    mask = mask[top : top + height, left : left + width]
    mask = mask.repeat(np.diff(xs), axis=1).repeat(np.diff(ys), axis=0)
    levelled = np.nan_to_num(image.levels - baseline + BASELINE_GREY)
    pixels = look_up(region, np.where(is_tissue, levelled.clip(min=1), 0))
    pixels &= mask
    if air is not None and air > baseline - 15:
        # Tissue shares the background's grey, so keep all that the skin line encloses.
        enclosed = fill_to_chest_wall(np.where(pixels, np.uint8(255), np.uint8(0)), orientation)
        pixels = look_up(region, levelled) & enclosed

    x, y, width, height = cv2.boundingRect(pixels)
    if min(width, height) < MIN_BREAST_PIXELS:
        raise UnusableImage("the breast covers too few pixels")
    frame = Frame(int(xs[0]) + x, int(ys[0]) + y, width, height, orientation)
    return BreastCrop(pixels[y : y + height, x : x + width], frame, source=image.cropped(frame))


def _check_baseline(baseline: float, air: float | None, windowed: bool) -> None:
    """The shift to `BASELINE_GREY` would make these pictures look ordinary."""
    if air is not None and air > baseline + 25:
        raise UnusableImage("the background is brighter than the breast: the image looks inverted")
    if not windowed and baseline > 2 * BASELINE_GREY:
        raise UnusableImage("its values sit on an offset, and no window gives their scale")
    if baseline > MAX_BASELINE:
        raise UnusableImage("even fat is shown bright: the image looks inverted or saturated")


def _grid(length: int, step: int) -> tuple[NDArray[np.int_], NDArray[np.int_]]:
    """The sampled pixel and the edges of each cell along one axis.

    The grid is symmetric, so that a mirrored image gives the mirrored crop to the pixel.
    """
    half = max(1, length // step // 2)
    starts = np.arange(half) * length // (2 * half)
    samples = starts + min(step, length // 2) // 2
    edges = np.concatenate([starts, [length // 2], length - starts[::-1]])
    return np.concatenate([samples, length - 1 - samples[::-1]]), edges


def _border(greys: NDArray[np.float32]) -> NDArray[np.float32]:
    """The outermost cells inside any padding."""
    x, y, width, height = cv2.boundingRect(np.isfinite(greys).view(np.uint8))
    if not width:
        raise UnusableImage("the image is blank: every pixel is padding")
    inner = greys[y : y + height, x : x + width]
    return np.concatenate([inner[0], inner[-1], inner[:, 0], inner[:, -1]])


def _separate_air(image: Raster, cells: Stored) -> tuple[float | None, NDArray[np.bool_]]:
    """The grey of the air if it is flat, and which stored values are neither air nor padding."""
    greys = image.levels.take(cells)
    even = image.even_levels()
    even_greys = even.take(cells)
    border = _border(even_greys)
    values, counts = np.unique(border[np.isfinite(border)], return_counts=True)
    air = None
    not_air = np.isfinite(even)
    if counts.max() > 0.15 * border.size:
        flat = float(values[counts.argmax()])
        tolerance = 0 if _shares_its_grey(flat, even_greys) else BACKGROUND_TOLERANCE
        not_air = abs(even - flat) > tolerance
        air = float(image.levels[(even == flat).argmax()])

    # What the window shows as black is air too, unless the window is so dark that it hides tissue.
    rest = greys[not_air.take(cells)]
    hides_tissue = np.count_nonzero(rest < -1) > 0.002 * rest.size
    noisy_air = air is None and (_border(greys) <= BACKGROUND_TOLERANCE).mean() > 0.4
    if hides_tissue and not noisy_air:
        return air, not_air
    return air, not_air & (image.levels > BACKGROUND_TOLERANCE)


def _shares_its_grey(air: float, greys: NDArray[np.float32]) -> bool:
    """Whether clean air lies amid the tissue's greys, where a tolerance would eat the breast."""
    others = greys[np.isfinite(greys) & (greys != air)]
    near = np.count_nonzero(abs(others - air) <= BACKGROUND_TOLERANCE)
    border = _border(greys)
    clean = (border == air).sum() > 0.6 * (abs(border - air) <= BACKGROUND_TOLERANCE).sum()
    return bool(clean and near > MAX_RINGING * others.size)
