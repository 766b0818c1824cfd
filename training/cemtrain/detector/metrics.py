"""Breast-level ROC and lesion-level FROC. An image that the node refused counts as a miss."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from cemtrain.predictions import Detection, with_interval

MIN_IOU = 0.1
MAX_FALSE_POSITIVES = 0.3  # per image: the range of the FROC curve whose area is reported

Patients = Iterable[Sequence[Detection]]
Values = NDArray[np.float64]


def breast_scores(patients: Patients) -> tuple[NDArray[np.bool_], Values]:
    """Whether each breast has a cancer, and its highest score."""
    truth, scores = [], []
    for images in patients:
        for breast in sorted({image.case.breast for image in images}):
            views = [image for image in images if image.case.breast == breast]
            truth.append(any(view.case.pathology == "malignant" for view in views))
            scores.append(max(view.scores[0] if len(view.scores) else 0 for view in views))
    return np.array(truth, bool), np.array(scores, float)


def auroc(patients: Patients) -> float:
    truth, scores = breast_scores(patients)
    return float(roc_auc_score(truth, scores)) if 0 < truth.sum() < len(truth) else np.nan


def aufroc(patients: Patients) -> float:
    """Mean sensitivity from 0 to `MAX_FALSE_POSITIVES` false positives per image."""
    found, false, image_count = [], [], 0
    for image in (image for images in patients for image in images):
        if image.case.pathology == "malignant" and not len(image.cancers):
            continue  # without an outline, no box can be judged
        hits = image.overlaps >= MIN_IOU
        found.append(np.where(hits, image.scores, -1).max(axis=1, initial=-1))
        false.append(image.scores[~hits.any(axis=0)])
        image_count += 1
    if not sum(map(len, found)):
        return np.nan
    cancers = np.sort(np.concatenate(found))
    # Between the n-th false positive and the next, all that scores above the next is found.
    allowed = MAX_FALSE_POSITIVES * image_count
    bars = np.full(int(allowed) + 1, -1.0)
    strongest = np.sort(np.concatenate(false))[::-1][: len(bars)]
    bars[: len(strongest)] = strongest
    sensitivity = 1 - np.searchsorted(cancers, bars, side="right") / len(cancers)
    return float(sensitivity @ (allowed - np.arange(len(bars))).clip(max=1) / allowed)


def threshold_for(sensitivity: float, truth: NDArray[np.bool_], scores: Values) -> float:
    """The highest threshold that marks at least this share of breasts with cancer."""
    ranked = np.sort(scores[truth])[::-1]
    return float(ranked[int(np.ceil(sensitivity * len(ranked) - 1e-9)) - 1])


def summarise(detections: Sequence[Detection]) -> dict[str, Any]:
    truth, _ = breast_scores([detections])
    return {
        "images": len(detections),
        "refused_images": sum(not len(detection.scores) for detection in detections),
        "breasts": len(truth),
        "malignant_breasts": int(truth.sum()),
        "breast_auroc": with_interval(auroc, detections),
        "aufroc_0.3": with_interval(aufroc, detections),
    }
