"""Agreement of BPE grades with the readings. A refused image counts as the furthest grade.

Each measure takes gradings grouped by patient, and gives NaN where it is undefined.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import combinations

import numpy as np

from cemnode.evaluation import agreement, roc
from cemnode.evaluation.agreement import GRADES, Counts, count_pairs
from cemtrain.data.dataset import Case
from cemtrain.evaluate.predictions import Grading

Patients = Iterable[Sequence[Grading]]


def confusion(patients: Patients) -> Counts:
    """The consensus against the model's grade, over the images that have readings."""
    pairs = ((image.case.bpe_consensus, image.grade) for images in patients for image in images)
    return count_pairs((truth, grade) for truth, grade in pairs if truth is not None)


def mean_absolute_error(patients: Patients) -> float:
    """Between the centres of gravity of the prediction and of the readings, each from 0 to 1."""
    errors = []
    for image in (image for images in patients for image in images):
        truth = sum(image.case.bpe_readings) / len(image.case.bpe_readings)
        worst = max(truth, GRADES[-1] - truth)
        errors.append(abs(image.bpe.mean_grade - truth) if image.bpe else worst)
    return float(np.mean(errors) / GRADES[-1]) if errors else np.nan


def one_vs_rest_auc(patients: Patients, grade: int) -> float:
    """How well the probability of `grade` tells the images of that grade from the others."""
    images = [image for images in patients for image in images]
    truth = np.array([image.case.bpe_consensus == grade for image in images], bool)
    scores = [
        image.bpe.probabilities[grade] if image.bpe else 1 - is_grade
        for image, is_grade in zip(images, truth, strict=True)
    ]
    return roc.auroc(truth, np.array(scores, float))


def kappa_between_readings(cases: Sequence[Case]) -> dict[str, float]:
    """By pair of readings, over the images that have them all."""
    most = max((len(case.bpe_readings) for case in cases), default=0)
    readings = [case.bpe_readings for case in cases if len(case.bpe_readings) == most]
    return {
        f"{first + 1} and {second + 1}": agreement.kappa(
            count_pairs((own[first], own[second]) for own in readings)
        )
        for first, second in combinations(range(most), 2)
    }


def _of_confusion(measure: Callable[[Counts], float]) -> Callable[[Patients], float]:
    return lambda patients: measure(confusion(patients))


MEASURES = {
    "kappa": _of_confusion(agreement.kappa),
    "within_one_grade": _of_confusion(agreement.within_one_grade),
    "balanced_accuracy": _of_confusion(agreement.balanced_accuracy),
    "high_sensitivity": _of_confusion(agreement.high_sensitivity),
    "high_specificity": _of_confusion(agreement.high_specificity),
    "mae": mean_absolute_error,
}
# Always saying "low" scores well on the last, so only the paper's tables have it.
MEASURES_BY_LESION = MEASURES | {"low_against_high": _of_confusion(agreement.low_against_high)}
