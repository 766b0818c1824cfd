"""Weigh each view's scores against the other views of the study."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cemnode.analysis.calibration import logistic, logit
from cemnode.analysis.manifest import Fusion

Scores = NDArray[np.float64]


def fuse(fusion: Fusion, sides: Sequence[str], views: Sequence[Scores]) -> list[Scores]:
    """`views` holds each view's scores. A view alone keeps them, and their order never changes.

    A cancer mostly shows in both views of its breast, while what enhances in both breasts is
    mostly background.
    """
    peaks = logit(np.array([scores.max(initial=0) for scores in views]))
    scored = np.array([len(scores) > 0 for scores in views], bool)
    fused = []
    for side, peak, scores in zip(sides, peaks, views, strict=True):
        same = np.array([each == side for each in sides])
        shift = 0.0
        if len(own := peaks[same & scored]):
            shift += fusion.other_views * (own.mean() - peak)
        if len(opposite := peaks[~same & scored]):
            shift -= fusion.other_breast * (opposite.mean() - fusion.usual_logit)
        fused.append(logistic(logit(scores) + shift) if shift else scores)
    return fused
