"""Fit a bundle's scores, threshold and borders between grades on out-of-fold predictions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pydantic import ValidationError
from scipy.optimize import minimize_scalar
from sklearn.linear_model import LogisticRegression

from cemnode.analysis.calibration import Calibration, GradeCalibration, logit
from cemnode.analysis.manifest import OperatingPoint
from cemnode.analysis.results import Bpe
from cemnode.evaluation.agreement import GRADES
from cemnode.evaluation.roc import Scores, Truth, target_threshold
from cemtrain.errors import DataError
from cemtrain.evaluate.detector import roc
from cemtrain.evaluate.predictions import Detection, Grading


def assessed_breasts(detections: Sequence[Detection]) -> tuple[Truth, Scores]:
    """What a threshold is set on. A cancer that the node refuses would drag it down to zero."""
    breasts = roc.breasts_of([detections])
    return roc.breast_scores(b for b in breasts if not all(view.is_refused for view in b))


def calibrate_scores(detections: Sequence[Detection]) -> tuple[Calibration, float]:
    """Platt scaling of breast scores, and the calibrated threshold that marks 90% of cancers."""
    truth, scores = assessed_breasts(detections)
    if not 0 < truth.sum() < len(truth):
        raise DataError("calibration needs held-out breasts with and without cancer")
    line = LogisticRegression(C=100).fit(logit(scores)[:, None], truth)
    if line.coef_[0, 0] <= 0:
        raise DataError("the detector scores cancers no higher than other breasts; train longer")
    calibration = Calibration(
        slope=round(line.coef_[0, 0], 4), intercept=round(line.intercept_[0], 4)
    )
    threshold = target_threshold(truth, calibration.apply(scores))
    return calibration, float(np.floor(threshold * 1e4) / 1e4)


def thresholds_from_other_folds(detections: Sequence[Detection]) -> dict[int, float]:
    """For each fold, the threshold that the others would set. Empty if they lack a cancer."""
    thresholds = {}
    for fold in {detection.case.fold for detection in detections}:
        truth, scores = assessed_breasts([d for d in detections if d.case.fold != fold])
        if not truth.any():
            return {}
        thresholds[fold] = target_threshold(truth, scores)
    return thresholds


def operating_point(
    detections: Sequence[Detection], of_stand_ins: bool = False
) -> OperatingPoint | None:
    """What the detections' own thresholds gave. Without any, nothing is claimed."""
    if detections[0].threshold is None:
        return None
    place = "on its own data" if detections[0].case.cutout else "at one centre"
    subject = "of similar models " if of_stand_ins else ""
    return OperatingPoint(
        sensitivity=round(roc.sensitivity([detections]), 4),
        specificity=round(roc.specificity([detections]), 4),
        cancers=int(roc.breast_scores([detections])[0].sum()),
        method=f"cross-validation {subject}{place}",
    )


def calibrate_grades(gradings: Sequence[Grading]) -> GradeCalibration:
    """Make each grade as frequent as in the consensus, on images without cancer.

    Rare grades are seldom the most probable, so an uncalibrated classifier grades too low.
    """
    usable = [
        (g.case, g.bpe)
        for g in gradings
        if g.bpe and g.case.bpe_readings and g.case.pathology != "malignant"
    ]
    counts = np.array([sum(case.bpe_consensus == k for case, _ in usable) for k in GRADES])
    if not counts[:-1].all():  # without any marked one, the top border is the highest mean seen
        raise DataError("calibration needs every grade in two held-out folds or more, but marked")
    means = [bpe.mean_grade for _, bpe in usable]
    borders = np.quantile(means, counts.cumsum()[:-1] / counts.sum()).round(4).tolist()

    def negative_log_likelihood(spread: float) -> float:
        trial = GradeCalibration(borders=borders, spread=spread)
        chances = (trial.apply(bpe.probabilities)[case.bpe_readings] for case, bpe in usable)
        return -sum(np.log(each).mean() for each in chances)

    try:
        spread = minimize_scalar(negative_log_likelihood, bounds=(0.2, 2)).x
    except ValidationError as error:
        raise DataError("the classifier does not tell the grades apart; train longer") from error
    return GradeCalibration(borders=borders, spread=round(spread, 4))


def calibrated_by_other_folds(gradings: Sequence[Grading]) -> list[Grading]:
    """The gradings, each under borders that its own fold did not help to place."""
    fitted = {
        fold: calibrate_grades([grading for grading in gradings if grading.case.fold != fold])
        for fold in {grading.case.fold for grading in gradings}
    }
    return [calibrated(grading, fitted[grading.case.fold]) for grading in gradings]


def calibrated(grading: Grading, borders: GradeCalibration) -> Grading:
    """The grading under these borders."""
    if grading.bpe is None:
        return grading
    return replace(grading, bpe=Bpe.from_probabilities(borders.apply(grading.bpe.probabilities)))
