"""The 2x2 table of a test that is positive or negative, and the figures that follow from it."""

import numpy as np
from numpy.typing import ArrayLike

from cemnode.evaluation.intervals import Estimate, proportion, proportion_difference
from cemnode.evaluation.roc import Truth


def confusion(truth: Truth, positive: Truth) -> dict[str, int]:
    """The four counts."""
    return {
        "true_positives": int((truth & positive).sum()),
        "false_positives": int((~truth & positive).sum()),
        "true_negatives": int((~truth & ~positive).sum()),
        "false_negatives": int((truth & ~positive).sum()),
    }


def accuracy(truth: Truth, positive: Truth, patients: ArrayLike) -> dict[str, Estimate]:
    """Sensitivity, specificity and the two predictive values."""
    right = truth == positive
    groups = {"sensitivity": truth, "specificity": ~truth, "ppv": positive, "npv": ~positive}
    return {name: proportion(right[own], np.asarray(patients)[own]) for name, own in groups.items()}


def accuracy_difference(
    truth: Truth, first: Truth, second: Truth, patients: ArrayLike
) -> dict[str, Estimate]:
    """The sensitivity and specificity of `first` minus those of `second`, on the same cases."""
    return {
        name: proportion_difference(
            (first == truth)[own], (second == truth)[own], np.asarray(patients)[own]
        )
        for name, own in {"sensitivity": truth, "specificity": ~truth}.items()
    }
