"""Agreement of BPE grades with the readings. A refused image counts as the furthest grade."""

from collections.abc import Iterable, Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from cemnode.analysis.results import BPE_LEVELS
from cemtrain.dataset import Case
from cemtrain.predictions import Grading

Patients = Iterable[Sequence[Grading]]
Counts = NDArray[np.int_]
GRADES = np.arange(len(BPE_LEVELS))
HIGH = BPE_LEVELS.index("moderate") <= GRADES
_STEPS = np.abs(np.subtract.outer(GRADES, GRADES))


def count_pairs(pairs: Iterable[tuple[int, int | None]]) -> Counts:
    """Rows are the truth."""
    counts = np.zeros_like(_STEPS)
    for truth, grade in pairs:
        counts[truth, _STEPS[truth].argmax() if grade is None else grade] += 1
    return counts


def confusion(patients: Patients) -> Counts:
    pairs = ((image.case.bpe_consensus, image.grade) for images in patients for image in images)
    return count_pairs((truth, grade) for truth, grade in pairs if truth is not None)


def kappa(counts: Counts) -> float:
    """With quadratic weights."""
    by_chance = (np.outer(counts.sum(axis=1), counts.sum(axis=0)) * _STEPS**2).sum()
    return float(1 - (counts * _STEPS**2).sum() * counts.sum() / by_chance) if by_chance else np.nan


def quadratic_kappa(patients: Patients) -> float:
    return kappa(confusion(patients))


def within_one_grade(patients: Patients) -> float:
    return _share(confusion(patients), _STEPS <= 1)


def low_against_high(patients: Patients) -> float:
    return _share(confusion(patients), np.equal.outer(HIGH, HIGH))


def balanced_accuracy(patients: Patients) -> float:
    """Over the grades that occur."""
    counts = confusion(patients)
    totals = counts.sum(axis=1)
    return (
        float(np.mean(counts.diagonal()[totals > 0] / totals[totals > 0]))
        if counts.any()
        else np.nan
    )


def mean_absolute_error(patients: Patients) -> float:
    """Between the centres of gravity of the prediction and of the readings, each from 0 to 1."""
    errors = []
    for image in (image for images in patients for image in images):
        truth = sum(image.case.bpe_readings) / len(image.case.bpe_readings)
        worst = max(truth, GRADES[-1] - truth)
        errors.append(abs(image.bpe.mean_grade - truth) if image.bpe else worst)
    return float(np.mean(errors) / GRADES[-1]) if errors else np.nan


def one_vs_rest_auc(patients: Patients, grade: int) -> float:
    images = [image for images in patients for image in images]
    truth = np.array([image.case.bpe_consensus == grade for image in images])
    scores = [
        image.bpe.probabilities[grade] if image.bpe else 1 - is_grade
        for image, is_grade in zip(images, truth, strict=True)
    ]
    return float(roc_auc_score(truth, scores)) if 0 < truth.sum() < len(truth) else np.nan


def kappa_between_readings(cases: Sequence[Case]) -> dict[str, float]:
    """By pair of readings, over the images that have them all."""
    most = max((len(case.bpe_readings) for case in cases), default=0)
    readings = [case.bpe_readings for case in cases if len(case.bpe_readings) == most]
    return {
        f"{first + 1} and {second + 1}": kappa(count_pairs((r[first], r[second]) for r in readings))
        for first, second in combinations(range(most), 2)
    }


def _share(counts: Counts, right: NDArray[np.bool_]) -> float:
    return float(counts[right].sum() / counts.sum()) if counts.any() else np.nan
