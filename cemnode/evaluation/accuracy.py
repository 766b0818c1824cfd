"""The 2x2 table of a test that is positive or negative, and the figures that follow from it."""

from numpy.typing import ArrayLike

from cemnode.evaluation.intervals import Estimate, numbered, proportion, proportion_difference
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
    numbers = numbered(patients)
    return {
        name: proportion(right.compress(own), numbers.compress(own)) for name, own in groups.items()
    }


def accuracy_difference(
    truth: Truth, first: Truth, second: Truth, patients: ArrayLike
) -> dict[str, Estimate]:
    """The sensitivity and specificity of `first` minus those of `second`, on the same cases."""
    columns = first == truth, second == truth, numbered(patients)
    return {
        name: proportion_difference(*(column.compress(own) for column in columns))
        for name, own in {"sensitivity": truth, "specificity": ~truth}.items()
    }
