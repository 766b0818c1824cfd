"""Agreement between two series of BPE grades. An undefined measure is NaN.

The measures take one confusion matrix, or a stack of them, and give a value for each.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cemnode.analysis.results import BPE_LEVELS
from cemnode.evaluation import intervals
from cemnode.evaluation.intervals import Estimate, Floats

GRADES = np.arange(len(BPE_LEVELS))
HIGH = BPE_LEVELS.index("moderate") <= GRADES
_STEPS = np.abs(np.subtract.outer(GRADES, GRADES))
_MATRIX = (-2, -1)
_NUDGE = 1e-4
# Half a patient graded rightly and half a patient graded wrongly, mostly by one step, for each
# true grade. They stand for what a small sample happens not to show, as in Jeffreys' interval.
_NEAR = np.where(_STEPS, 1 / _STEPS.clip(min=1) ** 2, 0)
_UNSEEN = (np.eye(len(GRADES)) + _NEAR / _NEAR.sum(axis=1, keepdims=True)) / 2

Counts = NDArray[Any]  # a confusion matrix whose rows are the truth
Grades = NDArray[np.int_]
Measure = Callable[[Counts], Any]


def grade_series(pairs: Iterable[tuple[int, int | None]]) -> tuple[Grades, Grades]:
    """Pairs of truth and grade as two series. A missing grade counts as the furthest one."""
    filled = [(truth, _STEPS[truth].argmax() if grade is None else grade) for truth, grade in pairs]
    truths, grades = np.array(filled, int).reshape(-1, 2).T
    return truths, grades


def count_grades(truth: Grades, grades: Grades) -> Counts:
    """The confusion matrix of two series."""
    return np.bincount(truth * len(GRADES) + grades, minlength=_STEPS.size).reshape(_STEPS.shape)


def count_pairs(pairs: Iterable[tuple[int, int | None]]) -> Counts:
    """The confusion matrix of `grade_series`."""
    return count_grades(*grade_series(pairs))


def kappa(counts: Counts) -> Any:
    """Cohen's kappa with quadratic weights."""
    by_chance = np.einsum("...i,ij,...j", counts.sum(axis=-1), _STEPS**2, counts.sum(axis=-2))
    return 1 - _ratio((counts * _STEPS**2).sum(_MATRIX) * counts.sum(_MATRIX), by_chance)


def balanced_accuracy(counts: Counts) -> Any:
    """The mean share of right grades, over the true grades that occur."""
    totals = counts.sum(axis=-1)
    shares = _ratio(counts.diagonal(axis1=-2, axis2=-1), totals)
    return _ratio(np.nansum(shares, axis=-1), (totals > 0).sum(axis=-1))


def within_one_grade(counts: Counts) -> Any:
    """The share of grades that are at most one step from the truth."""
    return _share(within_one_grade, counts)


def low_against_high(counts: Counts) -> Any:
    """The accuracy when minimal and mild are one class, and moderate and marked the other."""
    return _share(low_against_high, counts)


def high_sensitivity(counts: Counts) -> Any:
    """The share of moderate or marked BPE that is graded as either."""
    return _share(high_sensitivity, counts)


def high_specificity(counts: Counts) -> Any:
    """The share of minimal or mild BPE that is graded as either."""
    return _share(high_specificity, counts)


_SAME_HALF = np.equal.outer(HIGH, HIGH)
# The measures that are proportions: the cells that are hits, and the true grades that count.
_SHARES: dict[Measure, tuple[NDArray[np.bool_], NDArray[np.bool_]]] = {
    within_one_grade: (_STEPS <= 1, GRADES >= 0),
    low_against_high: (_SAME_HALF, GRADES >= 0),
    high_sensitivity: (_SAME_HALF, HIGH),
    high_specificity: (_SAME_HALF, ~HIGH),
}


def estimate(measure: Measure, truth: Grades, grades: Grades, patients: ArrayLike) -> Estimate:
    """One of this module's measures with its interval.

    A proportion gets Wilson's. The others get a Bayesian bootstrap on the effective sample size,
    which never loses a rare grade, widened for disagreements that the sample is too small to show.
    """
    if measure in _SHARES:
        hits, counted = _SHARES[measure]
        own = counted[truth]
        return intervals.proportion(hits[truth, grades][own], np.asarray(patients)[own])
    counts = count_grades(truth, grades)
    if np.isnan(value := measure(counts)):
        return intervals.undefined(len(truth))
    numbers = intervals.numbered(patients)
    errors = _errors(measure, truth, grades)
    worst = len(truth) / intervals.independent_count(numbers)
    design_effect = worst
    if (variance := (errors**2).sum()) > 1e-12:
        design_effect = max(1, (np.bincount(numbers, errors) ** 2).sum() / variance)
    random = np.random.default_rng(0)
    seen = random.gamma(counts / design_effect, design_effect, (intervals.RESAMPLES, *counts.shape))
    unseen = random.gamma(_UNSEEN, worst, seen.shape)
    if measure is balanced_accuracy:  # which is a mean over the grades that occur
        unseen *= counts.any(axis=1, keepdims=True)
    bounds = np.nanpercentile([measure(seen), measure(seen + unseen)], [2.5, 97.5], axis=1)
    return intervals.estimate(value, bounds.min(), bounds.max(), len(truth))


def difference(
    measure: Measure, truth: Grades, first: Grades, second: Grades, patients: ArrayLike
) -> Estimate:
    """The measure of `first` minus that of `second`, which grade the same cases."""
    pair = [estimate(measure, truth, grades, patients) for grades in (first, second)]
    if any(figure["value"] is None for figure in pair):
        return intervals.undefined(len(truth))
    numbers = intervals.numbered(patients)
    errors = [np.bincount(numbers, _errors(measure, truth, each)) for each in (first, second)]
    size = intervals.independent_count(numbers)
    return intervals.difference(pair[0], pair[1], intervals.correlation(*errors), size)


def _errors(measure: Measure, truth: Grades, grades: Grades) -> Floats:
    """Each observation's part in the measure's error: how it moves with a little more weight."""
    counts = count_grades(truth, grades)
    nudged = counts + _NUDGE * np.eye(counts.size).reshape(*counts.shape, *counts.shape)
    return ((measure(nudged) - measure(counts)) / _NUDGE)[truth, grades]


def _share(measure: Measure, counts: Counts) -> Any:
    hits, counted = _SHARES[measure]
    own = counts * counted[:, None]
    return _ratio((own * hits).sum(_MATRIX), own.sum(_MATRIX))


def _ratio(part: Any, whole: Any) -> Any:
    return part / np.where(whole > 0, whole, np.nan)
