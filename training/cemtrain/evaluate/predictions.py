"""What a model said about each case."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from cemnode.analysis.boxes import Boxes, iou
from cemnode.analysis.findings.fusion import fuse
from cemnode.analysis.findings.outlines import Outline
from cemnode.analysis.manifest import Fusion
from cemnode.analysis.results import Bpe
from cemnode.imaging.frame import Shape
from cemtrain.data.dataset import Case, is_box
from cemtrain.data.lesions import filled, lesion_boxes
from cemtrain.data.samples import MIN_IOU

DICE_SHAPE = (512, 512)


@dataclass(frozen=True)
class Detection:
    """A detector's findings in one case's picture, strongest first. A refused image has none."""

    case: Case
    shape: Shape  # of the picture
    boxes: Boxes
    scores: NDArray[np.float64]
    low_energy: float = 0  # the logit that the image is no recombined one
    descriptors: Sequence[Mapping[str, float]] = ()  # of each finding, if the detector gives any
    outlines: Sequence[Outline] = ()  # likewise
    threshold: float | None = None  # from which a finding is a mark, if that is known

    @classmethod
    def refused(cls, case: Case, shape: Shape) -> "Detection":
        """The detection of an image that the node does not assess. It counts as a miss."""
        return cls(case, shape, np.empty((0, 4)), np.empty(0))

    @property
    def is_refused(self) -> bool:
        """Whether the node did not assess the image."""
        return not len(self.scores)

    @property
    def score(self) -> float:
        """The strongest score, or 0."""
        return 0 if self.is_refused else self.scores[0]

    @cached_property
    def lesions(self) -> Boxes:
        """The boxes of the true lesions, largest first; cancers if the case is malignant."""
        return lesion_boxes(self.case, self.shape)

    @cached_property
    def overlaps(self) -> NDArray[np.float64]:
        """IoU, by lesion and finding."""
        rows = [iou(lesion, self.boxes) for lesion in self.lesions]
        return np.reshape(rows, (len(self.lesions), len(self.boxes)))

    @cached_property
    def marks(self) -> NDArray[np.bool_]:
        """Whether each finding is reported."""
        return self.scores >= (np.inf if self.threshold is None else self.threshold)

    @cached_property
    def marked_lesions(self) -> NDArray[np.bool_]:
        """Whether a mark finds each lesion."""
        return np.any((self.overlaps >= MIN_IOU) & self.marks, axis=1)

    @property
    def is_judged(self) -> bool:
        """Whether the labels say of each box if it is on a cancer. A cancer needs a box for it."""
        if self.case.pathology == "malignant":
            return bool(len(self.lesions))
        return self.case.pathology is not None

    @cached_property
    def false_marks(self) -> NDArray[np.bool_]:
        """Whether each finding is a mark on no cancer, in an image that `is_judged`."""
        if self.case.pathology == "malignant":
            return self.marks & np.all(self.overlaps < MIN_IOU, axis=0)
        return self.marks

    @cached_property
    def dice(self) -> float:
        """Of all marks' outlines against all true ones.

        NaN unless a lesion is marked, and both the detector and the labels give outlines.
        """
        is_outlined = self.outlines and not any(map(is_box, self.case.outlines))
        if not (is_outlined and self.marked_lesions.any()):
            return np.nan
        size = np.array(self.shape[::-1])
        marked = compress(self.outlines, self.marks)
        drawn = filled((polygon / size for outline in marked for polygon in outline), DICE_SHAPE)
        truth = filled((np.array(polygon) / size for polygon in self.case.outlines), DICE_SHAPE)
        return float(2 * (drawn & truth).sum() / (drawn.sum() + truth.sum()))


@dataclass(frozen=True)
class Grading:
    """A BPE classifier's opinion of one case."""

    case: Case
    bpe: Bpe | None  # None when the node refused the image

    @property
    def grade(self) -> int | None:
        """From 0 to 3, or None for a refused image."""
        return self.bpe.grade if self.bpe else None


def fused(fusion: Fusion, detections: Sequence[Detection]) -> list[Detection]:
    """The detections with the scores that the node gives them as views of their studies."""
    studies = defaultdict(list)
    for detection in detections:
        studies[detection.case.study].append(detection)
    rescored = []
    for views in studies.values():
        scores = fuse(fusion, [view.case.side for view in views], [view.scores for view in views])
        rescored += [replace(view, scores=own) for view, own in zip(views, scores, strict=True)]
    return rescored


class _OfCase(Protocol):
    @property
    def case(self) -> Case: ...


P = TypeVar("P", bound=_OfCase)


def by_patient(predictions: Sequence[P]) -> list[list[P]]:
    """The predictions of each patient, in the order of their numbers."""
    groups = defaultdict(list)
    for prediction in predictions:
        groups[prediction.case.patient].append(prediction)
    return [groups[patient] for patient in sorted(groups)]
