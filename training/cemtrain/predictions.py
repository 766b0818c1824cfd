"""What a model said about each case, and intervals from resampling patients."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from cemnode.analysis.boxes import Boxes, iou
from cemnode.analysis.results import Bpe
from cemtrain.dataset import Case

RESAMPLES = 1000


@dataclass(frozen=True)
class Detection:
    """Boxes in the case's picture, strongest first. An image that the node refused has none."""

    case: Case
    lesions: Boxes  # the truth; cancers if the case is malignant
    boxes: Boxes
    scores: NDArray[np.float64]
    low_energy: float = 0  # the logit that the image is no recombined one

    def refused(self) -> "Detection":
        return replace(self, boxes=self.boxes[:0], scores=self.scores[:0])

    @cached_property
    def overlaps(self) -> NDArray[np.float64]:
        """IoU, by lesion and box."""
        rows = [iou(lesion, self.boxes) for lesion in self.lesions]
        return np.reshape(rows, (len(self.lesions), len(self.boxes)))


@dataclass(frozen=True)
class Grading:
    case: Case
    bpe: Bpe | None  # None when the node refused the image

    @property
    def grade(self) -> int | None:
        return self.bpe.grade if self.bpe else None


class _OfCase(Protocol):
    @property
    def case(self) -> Case: ...


P = TypeVar("P", bound=_OfCase)
Figure = dict[str, float | list[float] | None]


def with_interval(metric: Callable[[list[list[P]]], float], predictions: Sequence[P]) -> Figure:
    """`metric` takes predictions grouped by patient, and gives NaN where it is undefined."""
    by_patient = defaultdict(list)
    for prediction in predictions:
        by_patient[prediction.case.patient].append(prediction)
    patients = list(by_patient.values())
    if not patients or np.isnan(value := metric(patients)):
        return {"value": None, "interval": None}
    draws = np.random.default_rng(0).integers(len(patients), size=(RESAMPLES, len(patients)))
    resampled = [metric([patients[i] for i in draw]) for draw in draws]
    # Leaving out many undefined draws would narrow the interval towards the easy side.
    if np.isnan(resampled).mean() > 0.025:
        return {"value": round(value, 4), "interval": None}
    interval = np.nanpercentile(resampled, [2.5, 97.5])
    return {"value": round(value, 4), "interval": interval.round(4).tolist()}
