"""Place the borders between grades on out-of-fold predictions.

Rare grades are seldom the most probable, so an uncalibrated classifier grades too low.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pydantic import ValidationError
from scipy.optimize import minimize_scalar

from cemnode.analysis.calibration import GradeCalibration
from cemnode.analysis.results import Bpe
from cemtrain.bpe.metrics import GRADES
from cemtrain.errors import DataError
from cemtrain.predictions import Grading


def calibrate(gradings: Sequence[Grading]) -> GradeCalibration:
    """Each grade becomes as frequent as in the consensus, on images without cancer."""
    usable = [
        (g.case, g.bpe)
        for g in gradings
        if g.bpe and g.case.bpe_readings and g.case.pathology != "malignant"
    ]
    counts = np.array([sum(case.bpe_consensus == k for case, _ in usable) for k in GRADES])
    if not counts.all():
        raise DataError("calibration needs every grade in two held-out folds or more")
    means = [bpe.mean_grade for _, bpe in usable]
    borders = np.quantile(means, counts.cumsum()[:-1] / counts.sum()).round(4).tolist()

    def surprise(spread: float) -> float:
        trial = GradeCalibration(borders=borders, spread=spread)
        chances = (trial.apply(bpe.probabilities)[case.bpe_readings] for case, bpe in usable)
        return -sum(np.log(each).mean() for each in chances)

    try:
        spread = minimize_scalar(surprise, bounds=(0.2, 2)).x
    except ValidationError as error:
        raise DataError("the classifier does not tell the grades apart; train longer") from error
    return GradeCalibration(borders=borders, spread=round(spread, 4))


def calibrated_by_other_folds(gradings: Sequence[Grading]) -> list[Grading]:
    """No image is judged by borders that its own fold helped to place."""
    folds = {grading.case.fold for grading in gradings}
    fitted = {fold: calibrate([g for g in gradings if g.case.fold != fold]) for fold in folds}
    return [
        replace(g, bpe=Bpe.from_probabilities(fitted[g.case.fold].apply(g.bpe.probabilities)))
        if g.bpe
        else g
        for g in gradings
    ]
