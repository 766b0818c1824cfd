"""Turn a detector's scored boxes into a heat map over the frame."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cemnode.analysis.boxes import Boxes
from cemnode.analysis.runtime import Array

HEAT_SHAPE = (72, 48)
MAX_BOXES = 2000  # per pass; one large lesion alone gives hundreds
MIN_SCORE = 0.02


@dataclass(frozen=True)
class Heat:
    """The boxes of one pass that show in a heat map, which is drawn only if an output needs it."""

    centres: Array  # by axis and box, x first
    radii: Array
    scores: Array

    @classmethod
    def of(cls, boxes: Boxes, scores: NDArray[np.float64]) -> "Heat":
        """Keep the strongest of `boxes`."""
        strongest = np.argsort(scores)[::-1][:MAX_BOXES]
        strongest = strongest[scores[strongest] > MIN_SCORE]
        starts, ends = np.split(boxes[strongest].T.astype(np.float32, order="C"), 2)
        return cls((starts + ends) / 2, (ends - starts) / 2, scores[strongest].astype(np.float32))

    def drawn(self) -> Array:
        """The upper envelope of one Gaussian per box: its score high, and half that at its edge."""
        down = self._profile(1, HEAT_SHAPE[0]) * self.scores
        across = self._profile(0, HEAT_SHAPE[1])
        return np.stack([(row * across).max(axis=1, initial=0) for row in down])

    def _profile(self, axis: int, cells: int) -> Array:
        """By cell and box. It has a floor, because products of tinier numbers are slow."""
        offsets = (np.arange(cells, dtype=np.float32)[:, None] + 0.5) / cells - self.centres[axis]
        return np.exp2(-np.minimum((offsets / self.radii[axis].clip(min=1e-6)) ** 2, 40))
