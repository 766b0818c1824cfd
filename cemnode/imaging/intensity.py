"""Scale a breast's greys by its own pixels, so that no display window changes them."""

from dataclasses import replace
from enum import StrEnum

import cv2
import numpy as np
from numpy.typing import NDArray

from cemnode.errors import UnusableImage
from cemnode.imaging.breast import BASELINE_GREY, BASELINE_PERCENTILE, BreastCrop
from cemnode.imaging.raster import Raster, look_up, percentile
from cemnode.imaging.shrinking import filled_cells, resize_by_area

MEASURING_SIDE = 512  # the breast is stretched to a square of this side to be measured
TEXTURE_SIGMAS = (1, 2)  # in pixels of that square
TEXTURE_PERCENTILE = 30  # low enough to pass over lesions, vessels and most BPE
SKIN_MARGIN = 0.02  # of the square's side; the skin line is an edge, and no texture
TEXTURE_GREY = 0.71  # the median texture of the public images, as they are displayed
LEAST_TEXTURE = 0.01  # of the step between stored values; rounding alone gives more
LOW_ENERGY_PERCENTILES = (1, 99)
LOW_ENERGY_GREYS = (20, 235)

Values = NDArray[np.float32]


class Intensity(StrEnum):
    """How stored values become a network's grey levels. Both put fat at `BASELINE_GREY`."""

    WINDOW = "window_from_baseline"  # the contrast is that of the image's display window
    TEXTURE = "texture_from_baseline"  # the contrast follows from the breast's fine texture


def fine_texture(values: Values, inside: NDArray[np.bool_]) -> float:
    """The typical size of the finest detail inside the skin, which is mostly noise.

    `values` spans the breast's crop at any size. Returns 0 if nothing lies inside the skin.
    """
    down, across = np.divide(values.shape, MEASURING_SIDE)
    sharp, soft = (
        cv2.GaussianBlur(values, (0, 0), sigmaX=sigma * across, sigmaY=sigma * down)
        for sigma in TEXTURE_SIGMAS
    )
    margin = [2 * round(SKIN_MARGIN * side) + 1 for side in values.shape]
    inner = cv2.erode(inside.view(np.uint8), np.ones(margin, np.uint8)) > 0
    detail = np.asarray(cv2.absdiff(sharp, soft), np.float32)[inner]
    return percentile(detail, TEXTURE_PERCENTILE) if detail.size else 0


def scaled_by_texture(breast: BreastCrop) -> BreastCrop:
    """A REC crop whose fat is at `BASELINE_GREY` and whose fine texture is `TEXTURE_GREY`.

    Raises `UnusableImage` if the breast has no texture.
    """
    source, values, inside = _measurable(breast)
    texture = fine_texture(values, inside)
    steps = np.abs(np.diff(source.values))
    if not texture > LEAST_TEXTURE * steps[steps > 0].min(initial=np.inf):
        raise UnusableImage("the breast is flat or blank: it has no texture")
    baseline = percentile(values[inside], BASELINE_PERCENTILE)
    greys = BASELINE_GREY + (source.values - baseline) * (TEXTURE_GREY / texture)
    return _with_greys(breast, source, greys)


def scaled_by_range(breast: BreastCrop) -> BreastCrop:
    """An LE crop whose tissue spans `LOW_ENERGY_GREYS`. Raises `UnusableImage` if it is flat."""
    source, values, inside = _measurable(breast)
    darkest, brightest = (percentile(values[inside], each) for each in LOW_ENERGY_PERCENTILES)
    if not brightest > darkest:
        raise UnusableImage("its low-energy image is flat or blank")
    low, high = LOW_ENERGY_GREYS
    greys = low + (source.values - darkest) * ((high - low) / (brightest - darkest))
    return _with_greys(breast, source, greys)


def _measurable(breast: BreastCrop) -> tuple[Raster, Values, NDArray[np.bool_]]:
    """The crop's source, its values on the measuring square, and where those are all breast."""
    source = breast.source or Raster.from_picture(breast.pixels)
    values = cv2.LUT(source.stored, np.nan_to_num(source.values))
    square = (MEASURING_SIDE, MEASURING_SIDE)
    small = resize_by_area(np.asarray(values, np.float32), square)
    inside = filled_cells(breast.pixels, square)
    if not inside.any():
        raise UnusableImage("the breast covers too few pixels")
    return source, small, inside


def _with_greys(breast: BreastCrop, source: Raster, greys: Values) -> BreastCrop:
    """Black stays reserved for what is not breast."""
    pixels = look_up(source.stored, np.nan_to_num(greys.clip(min=1)))
    return replace(breast, pixels=np.asarray(cv2.copyTo(pixels, breast.pixels), np.uint8))
