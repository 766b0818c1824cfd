"""What the node would have reported, and what radiologists did on the same breasts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cemnode.evaluation.accuracy import accuracy
from cemtrain.evaluate.detector import roc
from cemtrain.evaluate.measures import Measure, Share, mean_of
from cemtrain.evaluate.predictions import Detection
from cemtrain.pages import Table

BIRADS_CUTS = (3, 4, 5)  # the lowest category that counts as a call of cancer


def _images(patients: roc.Patients) -> list[Detection]:
    return [image for images in patients for image in images]


def _cancers_marked(patients: roc.Patients) -> list[bool]:
    malignant = (image for image in _images(patients) if image.case.pathology == "malignant")
    return [found for image in malignant for found in image.marked_lesions]


def _false_marks(patients: roc.Patients) -> list[float]:
    return [image.false_marks.sum() for image in _images(patients) if image.is_judged]


# Two models share the denominators of these, so they can be compared case by case.
MEASURES_OF_ERRORS: dict[str, Measure] = {
    "Breast sensitivity at the bundle's threshold": roc.sensitivity,
    "Breast specificity at the bundle's threshold": roc.specificity,
    "Boxed cancers with a mark on them, per view": Share(_cancers_marked),
    "False marks per image": mean_of(_false_marks),
}
MEASURES = MEASURES_OF_ERRORS | {
    "Marked breasts that have a cancer": roc.ppv,
    "Unmarked breasts that have none": roc.npv,
}


def as_reported(detections: Sequence[Detection]) -> Table:
    """The threshold, the counts of errors, and `MEASURES`. The detections need thresholds."""
    by_fold = sorted({(each.case.fold, each.threshold) for each in detections})
    thresholds = [f"{threshold:.4g} in fold {fold}" for fold, threshold in by_fold]
    is_shared = len({threshold for _, threshold in by_fold}) == 1
    breasts = roc.breasts_of([detections])
    values: dict[str, Any] = {
        "Threshold": f"{by_fold[0][1]:.4g}" if is_shared else ", ".join(thresholds),
        "Breasts with cancer and no mark": len(unmarked_cancers(detections)),
        "Breasts with a mark and no cancer": len(falsely_marked(detections)),
        "Breasts not assessed, which count as unmarked": sum(
            all(view.is_refused for view in views) for views in breasts
        ),
    }
    values |= {title: measure.estimate(detections) for title, measure in MEASURES.items()}
    return {title: {"Value": value} for title, value in values.items()}


def unmarked_cancers(detections: Sequence[Detection]) -> list[list[Detection]]:
    """The views of each breast with cancer and without a mark, lowest score first."""
    breasts = filter(roc.has_cancer, roc.breasts_of([detections]))
    return sorted((views for views in breasts if not roc.is_marked(views)), key=_score)


def falsely_marked(detections: Sequence[Detection]) -> list[list[Detection]]:
    """The views of each breast with a mark and without cancer, highest score first."""
    breasts = filter(roc.is_marked, roc.breasts_of([detections]))
    return sorted((views for views in breasts if not roc.has_cancer(views)), key=_score)[::-1]


def marked_elsewhere(detections: Sequence[Detection]) -> list[list[Detection]]:
    """The views of each marked breast with boxed cancers of which no mark finds any."""
    breasts = filter(roc.is_marked, roc.breasts_of([detections]))
    found = [(views, _cancers_marked([views])) for views in breasts]
    return [views for views, cancers in found if cancers and not any(cancers)]


def radiologists(detections: Sequence[Detection]) -> Table:
    """A row for each cut of BI-RADS, on the breasts that have a category; empty if none has.

    A breast takes the highest category of its views. Category 0 is no assessment.
    """
    breasts = [views for views in roc.breasts_of([detections]) if _birads(views)]
    if not breasts:
        return {}
    truth = np.array(list(map(roc.has_cancer, breasts)))
    categories = np.array(list(map(_birads, breasts)))
    patients = [views[0].case.patient for views in breasts]
    table = {}
    for cut in BIRADS_CUTS:
        figures = accuracy(truth, categories >= cut, patients)
        specificity = float(np.mean(categories[~truth] < cut)) if not truth.all() else 0
        matched = roc.sensitivity_at(specificity)
        table[f"BI-RADS {cut} or higher"] = {
            "Sensitivity": figures["sensitivity"],
            "Specificity": figures["specificity"],
            "The model's sensitivity at that specificity": matched.estimate(_images(breasts)),
        }
    return table


def _birads(views: Sequence[Detection]) -> int:
    return max(view.case.birads or 0 for view in views)


def _score(views: Sequence[Detection]) -> float:
    return max(view.score for view in views)
