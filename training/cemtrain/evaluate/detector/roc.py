"""Breast-level measures. An image that the node refused scores zero, and so counts as a miss.

Each takes detections grouped by patient, and gives NaN where it is undefined.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np

from cemnode.evaluation import roc
from cemtrain.evaluate.measures import AtFittedThreshold, Auroc, Share
from cemtrain.evaluate.predictions import Detection

PUBLISHED_SPECIFICITY = 0.744  # the median of the reader studies that Jailin et al. compare with

Patients = Iterable[Sequence[Detection]]


def breasts_of(patients: Patients) -> list[list[Detection]]:
    """The views of each breast. A patient who was drawn twice has each breast twice."""
    breasts = defaultdict(list)
    for draw, images in enumerate(patients):
        for image in images:
            breasts[draw, image.case.breast].append(image)
    return list(breasts.values())


def breast_scores(patients: Patients) -> tuple[roc.Truth, roc.Scores]:
    """Whether each breast has a cancer, and its highest score."""
    breasts = breasts_of(patients)
    truth = np.array([has_cancer(views) for views in breasts], bool)
    return truth, np.array([max(view.score for view in views) for views in breasts], float)


def breasts_with_lesion(patients: Patients) -> tuple[roc.Truth, roc.Scores]:
    """`breast_scores` without the breasts whose every view is normal."""
    breasts = breasts_of(patients)
    return breast_scores(b for b in breasts if any(view.case.pathology != "normal" for view in b))


def is_marked(views: Sequence[Detection]) -> bool:
    """Whether a breast has a mark in any of its views."""
    return any(view.marks.any() for view in views)


def has_cancer(views: Sequence[Detection]) -> bool:
    """Whether any view of a breast is malignant."""
    return any(view.case.pathology == "malignant" for view in views)


def sensitivity_at(specificity: float) -> AtFittedThreshold:
    """The highest sensitivity of a threshold that has at least this specificity."""

    def highest(truth: roc.Truth, scores: roc.Scores) -> float:
        if not 0 < truth.sum() < len(truth):
            return np.nan
        false, true = roc.curve(truth, scores)
        return float(true[false <= 1 - specificity + 1e-9].max())

    return AtFittedThreshold(breast_scores, highest, is_sensitivity=True)


def _right_calls(patients: Patients, among: Callable[[Sequence[Detection]], bool]) -> list[bool]:
    return [is_marked(views) == has_cancer(views) for views in breasts_of(patients) if among(views)]


auroc = Auroc(breast_scores)
auroc_against_benign = Auroc(breasts_with_lesion)
specificity_at_target = AtFittedThreshold(
    breast_scores, roc.specificity_at_target, is_sensitivity=False
)
sensitivity_at_published = sensitivity_at(PUBLISHED_SPECIFICITY)
# These count marks, and so need the detections' thresholds.
sensitivity = Share(partial(_right_calls, among=has_cancer))
specificity = Share(partial(_right_calls, among=lambda views: not has_cancer(views)))
ppv = Share(partial(_right_calls, among=is_marked))
npv = Share(partial(_right_calls, among=lambda views: not is_marked(views)))
