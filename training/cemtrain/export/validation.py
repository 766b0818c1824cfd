"""From raw out-of-fold predictions to a manifest's settings and figures. No network is needed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cemnode.analysis.calibration import GradeCalibration
from cemnode.analysis.manifest import BpeManifest, DetectorManifest
from cemtrain.errors import DataError
from cemtrain.evaluate.bpe import summary as bpe_summary
from cemtrain.evaluate.detector import summary
from cemtrain.evaluate.predictions import Detection, Grading, fused
from cemtrain.export import calibration

RECOMBINED_KEPT = 0.999  # of held-out REC images; the rest would pass for mistagged LE
LOWEST_LOW_ENERGY_LIMIT = 1
BORDERS_INHERITED = "borders_are_inherited"  # a key among the figures


@dataclass(frozen=True)
class DetectorValidation:
    """A draft manifest, and the raw detections of each fold by weights that never saw it."""

    draft: DetectorManifest
    raw: Sequence[Detection]

    @cached_property
    def low_energy_limit(self) -> float | None:
        """The limit that keeps nearly every REC image, if the detector has that output."""
        if self.draft.low_energy_limit is None:
            return None
        highest = np.quantile([detection.low_energy for detection in self.raw], RECOMBINED_KEPT)
        return round(max(float(highest), LOWEST_LOW_ENERGY_LIMIT), 2)

    @cached_property
    def detections(self) -> list[Detection]:
        """The detections as `judge` leaves them."""
        return self.judge(self.raw)

    def judge(self, raw: Sequence[Detection]) -> list[Detection]:
        """Refuse and fuse as the node would. Each fold gets the threshold of the other folds."""
        return [
            replace(each, threshold=self._thresholds.get(each.case.fold))
            for each in fused(self.draft.fusion, self._accepted(raw))
        ]

    def manifest(self, of_stand_ins: bool = False) -> DetectorManifest:
        """The draft with its calibration, threshold, operating point and low-energy limit."""
        line, threshold = calibration.calibrate_scores(self.detections)
        settings = {
            "calibration": line,
            "threshold": threshold,
            "operating_point": calibration.operating_point(self.detections, of_stand_ins),
            "low_energy_limit": self.low_energy_limit,
        }
        return self.draft.model_copy(update=settings)

    def figures(self) -> dict[str, Any]:
        """The figures of the model card."""
        figures = summary.headline(self.detections) | summary.descriptor_figures(self.detections)
        if self.draft.fusion.other_views:
            alone = self._accepted(self.raw)
            for key in ("breast_auroc", "aufroc_0.3"):
                figures[f"{key}_unfused"] = summary.MEASURES[key].estimate(alone)
        return figures

    @cached_property
    def _thresholds(self) -> dict[int, float]:
        usual = fused(self.draft.fusion, self._accepted(self.raw))
        return calibration.thresholds_from_other_folds(usual)

    def _accepted(self, raw: Sequence[Detection]) -> list[Detection]:
        limit = np.inf if self.low_energy_limit is None else self.low_energy_limit
        return [Detection.refused(d.case, d.shape) if d.low_energy > limit else d for d in raw]


@dataclass(frozen=True)
class BpeValidation:
    """A draft manifest, and the raw gradings of each fold by weights that never saw it.

    With `inherited` borders, new ones are placed if the folds allow it, and else those are kept.
    """

    draft: BpeManifest
    raw: Sequence[Grading]
    calibrate_grades: bool
    inherited: GradeCalibration | None = None

    @cached_property
    def gradings(self) -> list[Grading]:
        """The gradings under borders that their own fold did not help to place, if any."""
        if self._fitted:
            return self._fitted[1]
        if self.inherited:
            return [calibration.calibrated(grading, self.inherited) for grading in self.raw]
        return list(self.raw)

    def manifest(self) -> BpeManifest:
        """The draft with its borders between grades, if it gets any."""
        borders = self._fitted[0] if self._fitted else self.inherited
        return self.draft.model_copy(update={"calibration": borders})

    def figures(self) -> dict[str, Any]:
        """The figures of the model card."""
        figures = bpe_summary.headline(self.gradings)
        if self.inherited and not self._fitted:
            figures[BORDERS_INHERITED] = True
        return figures

    @cached_property
    def _fitted(self) -> tuple[GradeCalibration, list[Grading]] | None:
        if not (self.calibrate_grades or self.inherited):
            return None
        try:
            borders = calibration.calibrate_grades(self.raw)
            return borders, calibration.calibrated_by_other_folds(self.raw)
        except DataError:
            if self.calibrate_grades:
                raise
            return None
