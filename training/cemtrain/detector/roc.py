"""Breast-level measures. An image that the node refused scores zero, and so counts as a miss."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from cemtrain.predictions import Detection

TARGET_SENSITIVITY = 0.9

Patients = Iterable[Sequence[Detection]]
Values = NDArray[np.float64]


def breast_scores(patients: Patients) -> tuple[NDArray[np.bool_], Values]:
    """Whether each breast has a cancer, and its highest score."""
    # A patient who was drawn twice has each breast twice.
    breasts: dict[object, tuple[bool, float]] = {}
    for draw, images in enumerate(patients):
        for image in images:
            key = draw, image.case.breast
            cancer, score = breasts.get(key, (False, 0))
            strongest = image.scores[0] if len(image.scores) else 0
            breasts[key] = cancer or image.case.pathology == "malignant", max(score, strongest)
    table = np.reshape(list(breasts.values()), (-1, 2)).astype(float)
    return table[:, 0] > 0, table[:, 1]


def auroc(patients: Patients) -> float:
    truth, scores = breast_scores(patients)
    return float(roc_auc_score(truth, scores)) if 0 < truth.sum() < len(truth) else np.nan


def threshold(truth: NDArray[np.bool_], scores: Values) -> float:
    """The highest threshold that reaches the target sensitivity."""
    ranked = np.sort(scores[truth])[::-1]
    return float(ranked[int(np.ceil(TARGET_SENSITIVITY * len(ranked) - 1e-9)) - 1])


def specificity_at_target(patients: Patients) -> float:
    truth, scores = breast_scores(patients)
    if not 0 < truth.sum() < len(truth):
        return np.nan
    return float((scores[~truth] < threshold(truth, scores)).mean())


def marked_share(patients: Patients, threshold: float, with_cancer: bool) -> float:
    truth, scores = breast_scores(patients)
    chosen = scores[truth == with_cancer]
    return float((chosen >= threshold).mean()) if len(chosen) else np.nan
