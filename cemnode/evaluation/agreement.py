"""Agreement between two series of BPE grades. An undefined measure is NaN."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from cemnode.analysis.results import BPE_LEVELS

GRADES = np.arange(len(BPE_LEVELS))
HIGH = BPE_LEVELS.index("moderate") <= GRADES
_STEPS = np.abs(np.subtract.outer(GRADES, GRADES))

Counts = NDArray[np.int_]  # a confusion matrix whose rows are the truth


def count_pairs(pairs: Iterable[tuple[int, int | None]]) -> Counts:
    """Count pairs of truth and grade. A missing grade counts as the furthest one."""
    counts = np.zeros_like(_STEPS)
    for truth, grade in pairs:
        counts[truth, _STEPS[truth].argmax() if grade is None else grade] += 1
    return counts


def kappa(counts: Counts) -> float:
    """Cohen's kappa with quadratic weights."""
    by_chance = (np.outer(counts.sum(axis=1), counts.sum(axis=0)) * _STEPS**2).sum()
    return float(1 - (counts * _STEPS**2).sum() * counts.sum() / by_chance) if by_chance else np.nan


def within_one_grade(counts: Counts) -> float:
    """The share of grades that are at most one step from the truth."""
    return _share(counts[_STEPS <= 1], counts)


def balanced_accuracy(counts: Counts) -> float:
    """The mean share of right grades, over the true grades that occur."""
    totals = counts.sum(axis=1)
    occurs = totals > 0
    return float(np.mean(counts.diagonal()[occurs] / totals[occurs])) if occurs.any() else np.nan


def low_against_high(counts: Counts) -> float:
    """The accuracy when minimal and mild are one class, and moderate and marked the other."""
    return _share(counts[np.equal.outer(HIGH, HIGH)], counts)


def high_sensitivity(counts: Counts) -> float:
    """The share of moderate or marked BPE that is graded as either."""
    return _share(counts[HIGH][:, HIGH], counts[HIGH])


def high_specificity(counts: Counts) -> float:
    """The share of minimal or mild BPE that is graded as either."""
    return _share(counts[~HIGH][:, ~HIGH], counts[~HIGH])


def _share(part: Counts, whole: Counts) -> float:
    return float(part.sum() / whole.sum()) if whole.any() else np.nan
