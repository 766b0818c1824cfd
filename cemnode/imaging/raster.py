"""Stored pixels together with the grey level that each stored value stands for."""

from dataclasses import dataclass, replace
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from cemnode.imaging.frame import Frame, Picture

Stored = NDArray[np.uint8] | NDArray[np.uint16]


@dataclass(frozen=True)
class Raster:
    """All intensity work happens on `levels`, so nothing is floating-point at full resolution.

    `levels[v]` is the displayed grey of stored value v: 0 is black and 255 white, what lies outside
    a linear window is not clipped, and padding is NaN.
    """

    stored: Stored
    levels: NDArray[np.float32]
    windowed: bool = True  # false when the levels merely span the stored bits
    linear: NDArray[np.float32] | None = None  # like `levels` before any window, in any unit

    @property
    def values(self) -> NDArray[np.float32]:
        """What each stored value measures, whatever the window: higher is brighter."""
        return self.levels if self.linear is None else self.linear

    @classmethod
    def from_picture(cls, picture: Picture) -> "Raster":
        """A picture whose stored values are its greys."""
        return cls(picture, np.arange(256, dtype=np.float32))

    def even_levels(self) -> NDArray[np.float32]:
        """`values` on the scale of the window's steepest part, for comparing differences.

        A SIGMOID window squeezes dark greys together, which these keep apart.
        """
        rises = np.diff(self.levels)
        steps = np.diff(self.values)
        known = np.abs(steps) > 0
        return self.values * np.abs(rises[known] / steps[known]).max(initial=0)

    def cropped(self, frame: Frame) -> "Raster":
        """A copy of the part that `frame` covers."""
        return replace(self, stored=cast(Stored, frame.crop(self.stored).copy()))

    def displayed(self) -> Picture:
        """The image as a viewer shows it."""
        return look_up(self.stored, np.nan_to_num(self.levels))


def look_up(stored: Stored, table: NDArray[np.floating] | NDArray[np.integer]) -> Picture:
    """Each stored value's entry in `table`, rounded and clipped to a byte."""
    entries = np.rint(table).clip(0, 255).astype(np.uint8)
    # OpenCV is three times as slow on a part of a larger matrix.
    return np.asarray(cv2.LUT(np.ascontiguousarray(stored), entries), np.uint8)


def percentile(values: NDArray[np.float32], percent: float) -> float:
    """Like `np.percentile`, which is many times slower as it selects several ranks at once."""
    rank, share = divmod(percent / 100 * (len(values) - 1), 1)
    low, above = np.split(np.partition(values, int(rank))[int(rank) :], [1])
    return float(low[0] + share * (above.min() - low[0]) if share else low[0])
