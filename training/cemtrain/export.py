"""Write a bundle from finished runs, with its measured results and its model card."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cemnode.analysis.manifest import BpeManifest, DetectorManifest, Member
from cemtrain import out_of_fold
from cemtrain.bpe import metrics as bpe_metrics
from cemtrain.detector import summary as detector_summary
from cemtrain.detector.calibration import calibrate, operating_point
from cemtrain.ensemble import Ensemble
from cemtrain.errors import DataError
from cemtrain.model_card import model_card


def export(
    ensemble: Ensemble, folds: Sequence[Ensemble], draft: DetectorManifest | BpeManifest, out: Path
) -> DetectorManifest | BpeManifest:
    """`ensemble` gives the weights; `folds` give the figures, the calibration and the threshold."""
    if not ensemble.is_like(folds[0]):
        raise DataError("the runs to validate with were trained with other recipes")
    update: dict[str, Any] = {}
    if isinstance(draft, DetectorManifest):
        detections = out_of_fold.detect(draft, folds)
        update["calibration"], update["threshold"] = calibrate(detections)
        update["operating_point"] = operating_point(detections)
        results = detector_summary.headline(detections)
    else:
        results = bpe_metrics.summarise(out_of_fold.grade(draft, folds))
    update["measured"] = {
        "weights_held_out_fold": ensemble.held_out_fold,
        "scored_folds": [fold.held_out_fold for fold in folds],
        "out_of_fold": results,
    }

    files = {f"weights-{n}.onnx": weights for n, weights in enumerate(ensemble.weights(), 1)}
    update["members"] = tuple(
        Member(file=name, sha256=hashlib.sha256(weights).hexdigest())
        for name, weights in files.items()
    )
    manifest = draft.model_copy(update=update)
    files["manifest.json"] = manifest.model_dump_json(indent=2).encode() + b"\n"
    files["README.md"] = model_card(manifest, ensemble).encode()
    out.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (out / name).write_bytes(content)
    return manifest
