"""How well scores tell cancers from other cases. An undefined measure is NaN."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cemnode.evaluation import intervals
from cemnode.evaluation.intervals import Estimate

TARGET_SENSITIVITY = 0.9

Truth = NDArray[np.bool_]
Scores = NDArray[np.float64]


def auroc(truth: Truth, scores: Scores) -> float:
    """The chance that a cancer scores higher than another case. A tie counts half."""
    if not 0 < truth.sum() < len(truth):
        return np.nan
    return float(_share_below(scores[truth], scores[~truth]).mean())


def auroc_estimate(truth: Truth, scores: Scores, patients: ArrayLike) -> Estimate:
    """The AUROC with Newcombe's score interval, which stays open where no case is misplaced.

    It is widened wherever DeLong's variance, summed by patient, is larger than Newcombe's.
    """
    if not 0 < truth.sum() < len(truth):
        return intervals.undefined(len(truth))
    numbers = intervals.numbered(patients)
    area, errors = _area_and_errors(truth, scores, numbers)
    if 0 < area < 1:
        sizes = float(truth.sum()), float((~truth).sum())
        widening = max(1, (errors**2).sum() / _variance(np.array(area), *sizes))
    else:
        sizes = _independent_counts(truth, numbers)
        widening = 1
    trials = np.linspace(0, 1, 10_001)
    fits = (trials - area) ** 2 <= intervals.Z**2 * widening * _variance(trials, *sizes)
    low = trials[fits].min(initial=area)
    high = trials[fits].max(initial=area)
    return intervals.estimate(area, low, high, len(truth))


def auroc_difference(truth: Truth, first: Scores, second: Scores, patients: ArrayLike) -> Estimate:
    """The AUROC of `first` minus that of `second`, which score the same cases."""
    if not 0 < truth.sum() < len(truth):
        return intervals.undefined(len(truth))
    numbers = intervals.numbered(patients)
    errors = [_area_and_errors(truth, scores, numbers)[1] for scores in (first, second)]
    return intervals.difference(
        auroc_estimate(truth, first, numbers),
        auroc_estimate(truth, second, numbers),
        intervals.correlation(*errors),
        min(_independent_counts(truth, numbers)),
    )


def curve(truth: Truth, scores: Scores) -> tuple[Scores, Scores]:
    """The false and the true positive rate at each threshold, from (0, 0) to (1, 1).

    There must be cases of both kinds.
    """
    ranks = np.unique(-scores, return_inverse=True)[1]
    false, true = (np.append(0, np.bincount(ranks, kind).cumsum()) for kind in (~truth, truth))
    return false / false[-1], true / true[-1]


def target_threshold(truth: Truth, scores: Scores) -> float:
    """The highest threshold that reaches `TARGET_SENSITIVITY`. There must be a cancer."""
    ranked = np.sort(scores[truth])[::-1]
    return float(ranked[int(np.ceil(TARGET_SENSITIVITY * len(ranked) - 1e-9)) - 1])


def specificity_at_target(truth: Truth, scores: Scores) -> float:
    """The specificity at `target_threshold`."""
    if not 0 < truth.sum() < len(truth):
        return np.nan
    return float((scores[~truth] < target_threshold(truth, scores)).mean())


def _share_below(scores: Scores, others: Scores) -> Scores:
    """For each score, the share of `others` that it exceeds. A tie counts half."""
    ranked = np.sort(others)
    distinct, places = np.unique(scores, return_inverse=True)  # found far sooner in order
    below = np.searchsorted(ranked, distinct, side="left")
    not_above = np.searchsorted(ranked, distinct, side="right")
    return (below + not_above)[places] / 2 / len(ranked)


def _area_and_errors(
    truth: Truth, scores: Scores, numbers: NDArray[np.intp]
) -> tuple[float, Scores]:
    """The AUROC, and each patient's part in its error (DeLong's, summed as by Obuchowski)."""
    of_cancers = _share_below(scores[truth], scores[~truth])
    of_others = 1 - _share_below(scores[~truth], scores[truth])
    area = float(of_cancers.mean())
    errors = np.empty(len(truth))
    errors[truth] = (of_cancers - area) / len(of_cancers)
    errors[~truth] = (of_others - area) / len(of_others)
    return area, np.asarray(np.bincount(numbers, errors), float)


def _variance(area: Scores, cancers: float, others: float) -> Scores:
    """Hanley and McNeil's variance of an AUROC, made symmetric as Newcombe does."""
    spread = (1 - area) / (2 - area) + area / (1 + area)
    return area * (1 - area) * (1 + ((cancers + others) / 2 - 1) * spread) / (cancers * others)


def _independent_counts(truth: Truth, numbers: NDArray[np.intp]) -> tuple[float, float]:
    return intervals.independent_count(numbers[truth]), intervals.independent_count(numbers[~truth])
