"""Breast-level measures. An image that the node refused scores zero, and so counts as a miss.

Each takes detections grouped by patient, and gives NaN where it is undefined.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from cemnode.evaluation import roc
from cemtrain.evaluate.predictions import Detection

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
    truth = np.array([_has_cancer(views) for views in breasts], bool)
    return truth, np.array([max(view.score for view in views) for views in breasts], float)


def auroc(patients: Patients) -> float:
    """Of malignant breasts against all others."""
    return roc.auroc(*breast_scores(patients))


def auroc_against_benign(patients: Patients) -> float:
    """Without the breasts whose every view is normal."""
    breasts = breasts_of(patients)
    return auroc(views for views in breasts if any(v.case.pathology != "normal" for v in views))


def specificity_at_target(patients: Patients) -> float:
    """At the threshold that marks 90% of these cancers."""
    return roc.specificity_at_target(*breast_scores(patients))


def sensitivity(patients: Patients) -> float:
    """The share of malignant breasts that have a mark."""
    return _marked_share([views for views in breasts_of(patients) if _has_cancer(views)])


def specificity(patients: Patients) -> float:
    """The share of the other breasts that have none."""
    return 1 - _marked_share([views for views in breasts_of(patients) if not _has_cancer(views)])


def is_marked(views: Sequence[Detection]) -> bool:
    """Whether a breast has a mark in any of its views."""
    return any(view.marks.any() for view in views)


def _has_cancer(views: Sequence[Detection]) -> bool:
    return any(view.case.pathology == "malignant" for view in views)


def _marked_share(breasts: Sequence[Sequence[Detection]]) -> float:
    marked = [is_marked(views) for views in breasts]
    return float(np.mean(marked)) if marked else np.nan
