"""Agreement of BPE grades with the consensus of the readings."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cemnode.analysis.results import BPE_LEVELS
from cemtrain.predictions import Grading, with_interval

Patients = Iterable[Sequence[Grading]]
_STEPS = np.abs(np.subtract.outer(*[np.arange(len(BPE_LEVELS))] * 2))


def confusion(patients: Patients) -> NDArray[np.int_]:
    """Rows are the consensus. A refused image counts as the grade furthest from it."""
    counts = np.zeros_like(_STEPS)
    for image in (image for images in patients for image in images):
        if (truth := image.case.bpe_consensus) is not None:
            counts[truth, _STEPS[truth].argmax() if image.grade is None else image.grade] += 1
    return counts


def quadratic_kappa(patients: Patients) -> float:
    counts = confusion(patients)
    by_chance = (np.outer(counts.sum(axis=1), counts.sum(axis=0)) * _STEPS**2).sum()
    return float(1 - (counts * _STEPS**2).sum() * counts.sum() / by_chance) if by_chance else np.nan


def within_one_grade(patients: Patients) -> float:
    counts = confusion(patients)
    return float(counts[_STEPS <= 1].sum() / counts.sum()) if counts.any() else np.nan


def summarise(gradings: Sequence[Grading]) -> dict[str, Any]:
    graded = [grading for grading in gradings if grading.case.bpe_readings]
    # Lesions leak into the readings of malignant images.
    others = [grading for grading in graded if grading.case.pathology != "malignant"]
    return {
        "images": len(graded),
        "non_malignant_images": len(others),
        "kappa_non_malignant": with_interval(quadratic_kappa, others),
        "within_one_grade_non_malignant": with_interval(within_one_grade, others),
        "kappa_all_images": with_interval(quadratic_kappa, graded),
        "confusion_non_malignant": confusion([others]).tolist(),
    }
