"""The length of the BPE pattern, from its autocorrelation."""

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.signal import fftconvolve

from cemnode.imaging.breast import BreastCrop

CELL_MM = 0.5
TREND_MM = 10  # slower changes, such as the rim, are not texture
SKIN_MM = 10
LONGEST_MM = 30


def texture_length_mm(breast: BreastCrop) -> float:
    """Twice the distance up to which the autocorrelation stays above a half (Ripaud et al.)."""
    assert breast.spacing_mm
    rows, columns = (round(mm / CELL_MM) for mm in breast.frame.extent_mm(breast.spacing_mm))
    grey = breast.resized((rows, columns)).astype(np.float32)
    margin = np.ones((2 * round(SKIN_MM / CELL_MM) + 1,) * 2, np.uint8)
    inner = np.asarray(cv2.erode((grey > 0).view(np.uint8), margin), np.float32)
    if not inner.any():
        return np.nan
    trend = _blurred(grey * inner) / _blurred(inner).clip(min=1e-6)
    pattern = (grey - trend) * inner
    correlation = fftconvolve(pattern, pattern[::-1, ::-1])

    y, x = np.indices(correlation.shape)
    rings = np.rint(np.hypot(y - rows + 1, x - columns + 1)).astype(int).ravel()
    profile = np.bincount(rings, correlation.ravel()) / np.bincount(rings)
    profile = profile[: round(LONGEST_MM / 2 / CELL_MM)]
    if not len(below := np.flatnonzero(profile < profile[0] / 2)):
        return np.nan
    before, after = profile[below[0] - 1 : below[0] + 1]
    return float(2 * CELL_MM * (below[0] - 1 + (before - profile[0] / 2) / (before - after)))


def _blurred(values: NDArray[np.floating]) -> NDArray[np.float32]:
    return np.asarray(cv2.GaussianBlur(values, (0, 0), TREND_MM / CELL_MM), np.float32)
