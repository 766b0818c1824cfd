"""Calibrate scores and choose the reporting threshold, on out-of-fold predictions."""

from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression

from cemnode.analysis.calibration import Calibration, logit
from cemnode.analysis.manifest import OperatingPoint
from cemtrain.detector import roc
from cemtrain.errors import DataError
from cemtrain.predictions import Detection


def calibrate(detections: Sequence[Detection]) -> tuple[Calibration, float]:
    """Platt scaling of breast scores, and the calibrated threshold."""
    truth, scores = roc.breast_scores([detections])
    if not 0 < truth.sum() < len(truth):
        raise DataError("calibration needs held-out breasts with and without cancer")
    line = LogisticRegression(C=100).fit(logit(scores)[:, None], truth)
    if line.coef_[0, 0] <= 0:
        raise DataError("the detector scores cancers no higher than other breasts; train longer")
    calibration = Calibration(
        slope=round(line.coef_[0, 0], 4), intercept=round(line.intercept_[0], 4)
    )
    threshold = roc.threshold(truth, calibration.apply(scores))
    return calibration, float(np.floor(threshold * 1e4) / 1e4)


def operating_point(detections: Sequence[Detection]) -> OperatingPoint | None:
    """Judge each fold by a threshold chosen on the others. With one fold, nothing is claimed."""
    folds = sorted({detection.case.fold for detection in detections})
    truths, marks = [], []
    for fold in folds:
        other_truth, other_scores = roc.breast_scores(
            [[d for d in detections if d.case.fold != fold]]
        )
        if not other_truth.any():
            return None
        truth, scores = roc.breast_scores([[d for d in detections if d.case.fold == fold]])
        truths.append(truth)
        marks.append(scores >= roc.threshold(other_truth, other_scores))
    truth, marked = np.concatenate(truths), np.concatenate(marks)
    return OperatingPoint(
        sensitivity=round(marked[truth].mean(), 4),
        specificity=round(1 - marked[~truth].mean(), 4),
        cancers=int(truth.sum()),
        method="cross-validation "
        + ("on its own data" if detections[0].case.cutout else "at one centre"),
    )
