"""How a detector holds up when the same breasts come under other conditions."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from cemnode.analysis.manifest import DetectorManifest
from cemtrain.data.conditions import STRESSES, USUAL, Condition
from cemtrain.evaluate import inference
from cemtrain.evaluate.detector import roc
from cemtrain.evaluate.detector.froc import aufroc
from cemtrain.evaluate.inference import HeldOut
from cemtrain.evaluate.predictions import Detection
from cemtrain.pages import Table


def under_stress(
    manifest: DetectorManifest,
    folds: Sequence[HeldOut],
    judge: Callable[[Sequence[Detection]], list[Detection]],
    conditions: Mapping[str, Condition] = STRESSES,
    reference: Condition = USUAL,
) -> Table:
    """A row for `reference` and each condition. `judge` fuses and sets the thresholds."""

    def detections_under(condition: Condition) -> list[Detection]:
        detect = partial(inference.detect, condition=condition)
        return judge(inference.out_of_fold(manifest, folds, detect))

    usual = detections_under(reference)
    table = {"Usual": _row(usual, usual)}
    for name, condition in conditions.items():
        table[name] = _row(detections_under(condition), usual)
    return table


def _row(detections: Sequence[Detection], usual: Sequence[Detection]) -> dict[str, float]:
    return {
        "Breast AUROC": round(roc.auroc([detections]), 4),
        "AUFROC(0.3)": round(aufroc([detections]), 4),
        "Breast sensitivity": round(roc.sensitivity([detections]), 4),
        "Breast specificity": round(roc.specificity([detections]), 4),
        "Share of breasts that gain or lose their mark": round(
            float(np.mean(_marked(detections) != _marked(usual))), 4
        ),
        "Refused images": sum(detection.is_refused for detection in detections),
    }


def _marked(detections: Sequence[Detection]) -> np.ndarray:
    return np.array([roc.is_marked(views) for views in roc.breasts_of([detections])])
