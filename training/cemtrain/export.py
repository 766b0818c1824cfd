"""Write a bundle from finished runs, with its measured results and its model card."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from cemnode.analysis.manifest import BpeManifest, DetectorManifest, Member
from cemtrain.bpe import summary as bpe_summary
from cemtrain.bpe.validation import validate
from cemtrain.detector.validation import Validation
from cemtrain.ensemble import Ensemble
from cemtrain.errors import DataError
from cemtrain.model_card import model_card
from cemtrain.provenance import SEEN_FILE
from cemtrain.recipe import as_toml
from cemtrain.retraining import recipe_files


def export(
    ensemble: Ensemble,
    folds: Sequence[Ensemble],
    draft: DetectorManifest | BpeManifest,
    out: Path,
    calibrate_grades: bool = False,
) -> DetectorManifest | BpeManifest:
    """`ensemble` gives the weights; `folds` give the figures, the calibration and the threshold."""
    if not ensemble.is_like(folds[0]):
        raise DataError("the runs to validate with were trained with other recipes")
    if isinstance(draft, DetectorManifest):
        validation = Validation.of(draft, folds)
        draft, results = validation.calibrated(), validation.results()
    else:
        draft, gradings = validate(draft, folds, calibrate_grades)
        results = bpe_summary.headline(gradings)
    measured = {
        "weights_held_out_fold": ensemble.held_out_fold,
        "scored_folds": [fold.held_out_fold for fold in folds],
        "out_of_fold": results,
    }

    files = {f"weights-{n}.onnx": weights for n, weights in enumerate(ensemble.weights(), 1)}
    members = tuple(
        Member(file=name, sha256=hashlib.sha256(weights).hexdigest())
        for name, weights in files.items()
    )
    manifest = draft.model_copy(update={"measured": measured, "members": members})
    files["manifest.json"] = manifest.model_dump_json(indent=2).encode() + b"\n"
    files["README.md"] = model_card(manifest, ensemble).encode()
    files |= {name: as_toml(recipe).encode() for name, recipe in recipe_files(ensemble).items()}
    files[SEEN_FILE] = "".join(f"{line}\n" for line in sorted(ensemble.seen)).encode()
    out.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (out / name).write_bytes(content)
    return manifest
