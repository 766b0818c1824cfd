"""Fit a detector's settings on out-of-fold predictions, and see how it holds up."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from cemnode.analysis.bundle import Bundle
from cemnode.analysis.calibration import logit
from cemnode.analysis.fusion import fuse
from cemnode.analysis.manifest import DetectorManifest, Fusion
from cemtrain import out_of_fold
from cemtrain.conditions import STRESSES, USUAL, Condition
from cemtrain.dataset import Case, Dataset
from cemtrain.detector.calibration import calibrate, operating_point
from cemtrain.detector.froc import Froc
from cemtrain.detector.roc import auroc
from cemtrain.detector.summary import headline
from cemtrain.ensemble import Ensemble
from cemtrain.predictions import Detection

RECOMBINED_KEPT = 0.999  # of held-out REC images; the rest would pass for mistagged LE
LOWEST_LOW_ENERGY_LIMIT = 1


@dataclass(frozen=True)
class Validation:
    manifest: DetectorManifest  # a draft, with its fusion and low-energy limit on raw logits
    folds: Sequence[Ensemble]
    alone: list[Detection]  # before fusion

    @classmethod
    def of(cls, draft: DetectorManifest, folds: Sequence[Ensemble]) -> "Validation":
        alone = out_of_fold.for_each_case(draft, folds, out_of_fold.detect)
        peaks = [detection.scores[0] for detection in alone if len(detection.scores)]
        usual = float(np.median(logit(np.array(peaks or [0.5]))))
        update: dict[str, Any] = {"fusion": draft.fusion.model_copy(update={"usual_logit": usual})}
        if draft.low_energy_limit is not None:
            highest = np.quantile([detection.low_energy for detection in alone], RECOMBINED_KEPT)
            limit = update["low_energy_limit"] = round(max(highest, LOWEST_LOW_ENERGY_LIMIT), 2)
            alone = [each.refused() if each.low_energy > limit else each for each in alone]
        return cls(draft.model_copy(update=update), folds, alone)

    @property
    def detections(self) -> list[Detection]:
        return fused(self.manifest.fusion, self.alone)

    def calibrated(self) -> DetectorManifest:
        calibration, threshold = calibrate(self.detections)
        usual = calibration.slope * self.manifest.fusion.usual_logit + calibration.intercept
        update = {
            "calibration": calibration,
            "threshold": threshold,
            "operating_point": operating_point(self.detections),
            "fusion": self.manifest.fusion.model_copy(update={"usual_logit": round(usual, 4)}),
        }
        return self.manifest.model_copy(update=update)

    def results(self) -> dict[str, Any]:
        results = headline(self.detections)
        if self.manifest.fusion.other_views or self.manifest.fusion.other_breast:
            alone = headline(self.alone)
            results |= {f"{key}_unfused": alone[key] for key in ("breast_auroc", "aufroc_0.3")}
        refused = out_of_fold.for_each_case(self.manifest, self.folds, _refuses_low_energy)
        tried = [each for each in refused if each is not None]
        return results | {"mistagged_low_energy": {"images": len(tried), "refused": sum(tried)}}

    def under_stress(self) -> dict[str, dict[str, float]]:
        def measure(condition: Condition) -> dict[str, float]:
            detect = partial(out_of_fold.detect, condition=condition)
            alone = out_of_fold.for_each_case(self.manifest, self.folds, detect)
            detections = fused(self.manifest.fusion, alone)
            return {
                "Breast AUROC": round(auroc([detections]), 4),
                "AUFROC(0.3)": round(Froc.of([detections]).area(), 4),
                "Refused images": sum(not len(detection.scores) for detection in detections),
            }

        return {name: measure(each) for name, each in ({"Usual": USUAL} | STRESSES).items()}


def fused(fusion: Fusion, detections: Sequence[Detection]) -> list[Detection]:
    studies = defaultdict(list)
    for detection in detections:
        studies[detection.case.study].append(detection)
    return [
        replace(view, scores=scores)
        for views in studies.values()
        for view, scores in zip(
            views,
            fuse(fusion, [v.case.side for v in views], [v.scores for v in views]),
            strict=True,
        )
    ]


def _refuses_low_energy(
    bundle: Bundle[DetectorManifest], dataset: Dataset, case: Case
) -> bool | None:
    if case.low_energy is None:
        return None
    return not len(out_of_fold.detect(bundle, dataset, case.mistagged()).scores)
