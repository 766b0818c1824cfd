"""How well scores tell cancers from other cases. An undefined measure is NaN."""

import numpy as np
from numpy.typing import NDArray

TARGET_SENSITIVITY = 0.9

Truth = NDArray[np.bool_]
Scores = NDArray[np.float64]


def auroc(truth: Truth, scores: Scores) -> float:
    """The chance that a cancer scores higher than another case. A tie counts half."""
    if not 0 < truth.sum() < len(truth):
        return np.nan
    others = np.sort(scores[~truth])
    below = np.searchsorted(others, scores[truth], side="left")
    not_above = np.searchsorted(others, scores[truth], side="right")
    return float((below + not_above).mean() / 2 / len(others))


def target_threshold(truth: Truth, scores: Scores) -> float:
    """The highest threshold that reaches `TARGET_SENSITIVITY`. There must be a cancer."""
    ranked = np.sort(scores[truth])[::-1]
    return float(ranked[int(np.ceil(TARGET_SENSITIVITY * len(ranked) - 1e-9)) - 1])


def specificity_at_target(truth: Truth, scores: Scores) -> float:
    """The specificity at `target_threshold`."""
    if not 0 < truth.sum() < len(truth):
        return np.nan
    return float((scores[~truth] < target_threshold(truth, scores)).mean())
