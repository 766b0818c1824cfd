"""Weigh each view's scores against the other views of its own breast."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cemnode.analysis.calibration import logistic, logit
from cemnode.analysis.manifest import Fusion

Scores = NDArray[np.float64]


def fuse(fusion: Fusion, sides: Sequence[str], views: Sequence[Scores]) -> list[Scores]:
    """The scores of each view of a study, moved towards those of the same side's other views.

    A cancer mostly shows in both views of its breast. The other breast has no say, because a
    cancer there must not hide one here. The order of a view's scores never changes.
    """
    peaks = logit(np.array([scores.max(initial=0) for scores in views]))
    scored = np.array([len(scores) > 0 for scores in views], bool)
    fused = []
    for side, peak, scores in zip(sides, peaks, views, strict=True):
        own = peaks[scored & np.array([each == side for each in sides])]
        shift = fusion.other_views * (own.mean() - peak) if len(own) else 0
        fused.append(logistic(logit(scores) + shift) if shift else scores)
    return fused
