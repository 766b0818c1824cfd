"""Lesion-level measures. A second box on a found cancer is neither right nor wrong."""

from dataclasses import dataclass

import numpy as np

from cemtrain.detector.roc import TARGET_SENSITIVITY, Patients, Values

MIN_IOU = 0.1
MAX_FALSE_POSITIVES = 0.3  # per image: the range of the curve whose area is reported
NEVER = -1.0  # the score of a cancer that no box finds


@dataclass(frozen=True)
class Froc:
    cancers: Values  # the best score on each
    biopsied: Values  # false positives on a biopsied benign lesion
    others: Values  # the other false positives
    images: int

    @classmethod
    def of(cls, patients: Patients, min_iou: float = MIN_IOU) -> "Froc":
        cancers: list[float] = []
        biopsied: list[float] = []
        others: list[float] = []
        count = 0
        for image in (image for images in patients for image in images):
            case, hits = image.case, image.overlaps >= min_iou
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

    def sensitivities(self) -> Values:
        """Entry n holds from n false positives up to the next; the last holds from there on."""
        bars = np.sort(np.concatenate([self.biopsied, self.others, [NEVER]]))[::-1]
        return 1 - np.searchsorted(self.cancers, bars, side="right") / len(self.cancers)

    def area(self) -> float:
        """AUFROC: the mean sensitivity from 0 to `MAX_FALSE_POSITIVES`."""
        if not len(self.cancers):
            return np.nan
        steps, allowed = self.sensitivities(), MAX_FALSE_POSITIVES * self.images
        counts = np.arange(int(allowed) + 1)
        heights = steps[counts.clip(max=len(steps) - 1)]
        return float(heights @ (allowed - counts).clip(max=1) / allowed)

    def false_positives_at_target(self) -> float:
        """Per image; NaN when the target sensitivity is never reached."""
        if not len(self.cancers):
            return np.nan
        reached = np.flatnonzero(self.sensitivities() >= TARGET_SENSITIVITY - 1e-9)
        return float(reached[0] / self.images) if len(reached) else np.nan

    def composition(self) -> tuple[Values, Values]:
        """Sensitivities, and at each the shares of cancer, biopsied benign and other boxes."""
        bars = np.unique(self.cancers[self.cancers > NEVER])[::-1]
        kinds = self.cancers, self.biopsied, self.others
        counts = np.stack([len(kind) - np.searchsorted(kind, bars) for kind in kinds], axis=1)
        return counts[:, 0] / len(self.cancers), counts / counts.sum(axis=1, keepdims=True)
