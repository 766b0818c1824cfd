"""Lesion-level measures. A second box on a found cancer is neither right nor wrong."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from cemnode.evaluation.roc import TARGET_SENSITIVITY, Scores
from cemtrain.evaluate.detector.roc import Patients
from cemtrain.evaluate.measures import Resampled, mean_of
from cemtrain.evaluate.predictions import MIN_IOU

MAX_FALSE_POSITIVES = 0.3  # per image: the range of the curve whose area is reported
NEVER = -1.0  # the score of a cancer that no box finds


@dataclass(frozen=True)
class Froc:
    """The scores behind a free-response ROC curve, each kind sorted."""

    cancers: Scores  # the best score on each
    biopsied: Scores  # false positives on a biopsied benign lesion
    others: Scores  # the other false positives
    images: int

    @classmethod
    def of(cls, patients: Patients, min_iou: float = MIN_IOU) -> "Froc":
        """From detections grouped by patient. A box finds a lesion from an IoU of `min_iou`."""
        cancers: list[float] = []
        biopsied: list[float] = []
        others: list[float] = []
        count = 0
        for image in (image for images in patients for image in images):
            case = image.case
            hits = image.overlaps >= min_iou
            on_lesion = hits.any(axis=0)
            if case.pathology == "malignant":
                if not len(image.lesions):
                    continue  # without an outline, no box can be judged
                cancers.extend(np.where(hits, image.scores, NEVER).max(axis=1, initial=NEVER))
            else:
                (biopsied if case.biopsied else others).extend(image.scores[on_lesion])
            others.extend(image.scores[~on_lesion])
            count += 1
        return cls(np.sort(cancers), np.sort(biopsied), np.sort(others), count)

    @classmethod
    def joined(cls, parts: Sequence["Froc"]) -> "Froc":
        """The curve of all the images of `parts`, of which there must be one or more."""
        kinds = zip(*((part.cancers, part.biopsied, part.others) for part in parts), strict=True)
        cancers, biopsied, others = (np.sort(np.concatenate(kind)) for kind in kinds)
        return cls(cancers, biopsied, others, sum(part.images for part in parts))

    def sensitivities(self) -> Scores:
        """The lesion sensitivity at 0, 1, 2 and so on false positives, until it stays level."""
        bars = np.sort(np.concatenate([self.biopsied, self.others, [NEVER]]))[::-1]
        return 1 - np.searchsorted(self.cancers, bars, side="right") / len(self.cancers)

    def area(self) -> float:
        """AUFROC: the mean sensitivity from 0 to `MAX_FALSE_POSITIVES`."""
        if not len(self.cancers):
            return np.nan
        steps = self.sensitivities()
        allowed = MAX_FALSE_POSITIVES * self.images
        counts = np.arange(int(allowed) + 1)
        heights = steps[counts.clip(max=len(steps) - 1)]
        return float(heights @ (allowed - counts).clip(max=1) / allowed)

    def false_positives_at_target(self) -> float:
        """False positives per image at 90% lesion sensitivity; NaN if that is never reached."""
        if not len(self.cancers):
            return np.nan
        reached = np.flatnonzero(self.sensitivities() >= TARGET_SENSITIVITY - 1e-9)
        return float(reached[0] / self.images) if len(reached) else np.nan

    def composition(self) -> tuple[Scores, Scores]:
        """Sensitivities, and at each the shares of cancer, biopsied benign and other boxes."""
        bars = np.unique(self.cancers[self.cancers > NEVER])[::-1]
        kinds = self.cancers, self.biopsied, self.others
        counts = np.stack([len(kind) - np.searchsorted(kind, bars) for kind in kinds], axis=1)
        return counts[:, 0] / len(self.cancers), counts / counts.sum(axis=1, keepdims=True)


def of_curve(figure: Callable[[Froc], float], min_iou: float = MIN_IOU) -> Resampled:
    """A figure of the FROC curve as a measure."""
    return Resampled(lambda parts: figure(Froc.joined(parts)), lambda own: Froc.of([own], min_iou))


def found_overlaps(patients: Patients) -> list[float]:
    """For each cancer that any finding finds, the IoU of the strongest such finding."""
    cancers = (each for own in patients for each in own if each.case.pathology == "malignant")
    hits = (row[row >= MIN_IOU] for image in cancers for row in image.overlaps)
    return [float(overlaps[0]) for overlaps in hits if len(overlaps)]


aufroc = of_curve(Froc.area)
false_positives_at_target = of_curve(Froc.false_positives_at_target)
mean_iou = mean_of(found_overlaps)
