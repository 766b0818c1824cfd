"""From a network's raw scores to those that are reported."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, PositiveFloat, model_validator

from cemnode.analysis.results import BPE_LEVELS
from cemnode.settings_file import Strict


class Calibration(Strict):
    """A straight line on the logit scale, so the order of scores never changes."""

    slope: PositiveFloat = 1
    intercept: float = 0

    def apply(self, scores: NDArray[np.floating]) -> NDArray[np.float64]:
        """The calibrated scores."""
        return logistic(self.slope * logit(scores) + self.intercept)


class GradeCalibration(Strict):
    """Turns a classifier's mean grade, from 0 to 3, into probabilities on the readers' scale."""

    borders: tuple[float, float, float]  # the mean grades at which the level changes
    spread: float = Field(ge=0.1)  # of the probabilities around the calibrated grade

    @model_validator(mode="after")
    def _rises(self) -> Self:
        if not (np.diff([0, *self.borders, 3]) > 0).all():
            raise ValueError("borders must rise, between 0 and 3")
        return self

    def apply(self, probabilities: ArrayLike) -> NDArray[np.float64]:
        """The calibrated probability of each grade."""
        grades = np.arange(len(BPE_LEVELS))
        grade = np.interp(
            np.dot(grades, probabilities), [0, *self.borders, 3], [0, 0.5, 1.5, 2.5, 3]
        )
        odds = np.exp(-0.5 * ((grades - grade) / self.spread) ** 2)
        return odds / odds.sum()


def logit(scores: NDArray[np.floating]) -> NDArray[np.float64]:
    """The log-odds of scores, kept finite at 0 and 1."""
    bounded = np.clip(np.asarray(scores, float), 1e-7, 1 - 1e-7)
    return np.log(bounded / (1 - bounded))


def logistic(logits: NDArray[np.float64]) -> NDArray[np.float64]:
    """The inverse of `logit`."""
    return 1 / (1 + np.exp(-logits))
