"""Agreement of BPE grades with the readings. A refused image counts as the furthest grade.

Each measure takes gradings grouped by patient, and gives NaN where it is undefined.
"""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from cemnode.evaluation import agreement, roc
from cemnode.evaluation.agreement import GRADES, Counts, Grades
from cemtrain.evaluate.measures import Agreement, Auroc, Measure, mean_of
from cemtrain.evaluate.predictions import Grading

Patients = Iterable[Sequence[Grading]]


def grade_series(patients: Patients) -> tuple[Grades, Grades]:
    """The consensus and the model's grade of the images that have readings."""
    pairs = ((image.case.bpe_consensus, image.grade) for images in patients for image in images)
    return agreement.grade_series((truth, grade) for truth, grade in pairs if truth is not None)


def confusion(patients: Patients) -> Counts:
    """The counts of `grade_series`, with the consensus in rows."""
    return agreement.count_grades(*grade_series(patients))


def absolute_errors(patients: Patients) -> list[float]:
    """Between the centres of gravity of the prediction and of the readings, each from 0 to 1."""
    errors = []
    for image in (image for images in patients for image in images):
        truth = sum(image.case.bpe_readings) / len(image.case.bpe_readings)
        worst = max(truth, GRADES[-1] - truth)
        errors.append(abs(image.bpe.mean_grade - truth) if image.bpe else worst)
    return [float(error / GRADES[-1]) for error in errors]


def one_vs_rest_auc(grade: int) -> Auroc:
    """How well the probability of `grade` tells the images of that grade from the others."""
    return Auroc(partial(_probabilities_of, grade))


def without_cancer(gradings: Sequence[Grading]) -> list[Grading]:
    """The images on which a classifier is chiefly judged: lesions leak into the other readings."""
    return [grading for grading in gradings if grading.case.pathology != "malignant"]


def _probabilities_of(grade: int, patients: Patients) -> tuple[roc.Truth, roc.Scores]:
    images = [image for images in patients for image in images]
    truth = np.array([image.case.bpe_consensus == grade for image in images], bool)
    scores = [
        image.bpe.probabilities[grade] if image.bpe else 1 - is_grade
        for image, is_grade in zip(images, truth, strict=True)
    ]
    return truth, np.array(scores, float)


MEASURES: dict[str, Measure] = {
    "kappa": Agreement(grade_series, agreement.kappa),
    "within_one_grade": Agreement(grade_series, agreement.within_one_grade),
    "balanced_accuracy": Agreement(grade_series, agreement.balanced_accuracy),
    "high_sensitivity": Agreement(grade_series, agreement.high_sensitivity),
    "high_specificity": Agreement(grade_series, agreement.high_specificity),
    "mae": mean_of(absolute_errors),
}
# Always saying "low" scores well on the last, so only the paper's tables have it.
MEASURES_BY_LESION = MEASURES | {
    "low_against_high": Agreement(grade_series, agreement.low_against_high)
}
