"""Write a bundle from finished runs, with its predictions, its figures and its model card."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cemnode.analysis.manifest import BpeManifest, DetectorManifest, Member
from cemtrain.data.provenance import SEEN_FILE
from cemtrain.engine.recipe import as_toml
from cemtrain.evaluate import inference
from cemtrain.evaluate import prediction_tables as tables
from cemtrain.evaluate.inference import HeldOut
from cemtrain.export.ensemble import Ensemble, Serving, are_stand_ins
from cemtrain.export.model_card import model_card
from cemtrain.export.retraining import recipe_files
from cemtrain.export.validation import BpeValidation, DetectorValidation
from cemtrain.output_folder import OutputFolder


def export(
    ensemble: Ensemble,
    folds: Sequence[Ensemble],
    draft: DetectorManifest | BpeManifest,
    out: Path,
    serving: Serving,
    note: str = "",
) -> DetectorManifest | BpeManifest:
    """`ensemble` gives the weights; `folds` give the figures, the calibration and the threshold.

    All those are worked out from the table of predictions as it is written, so that anyone can
    work them out again. `note` goes on the card, below the results.
    """
    folder = OutputFolder(out)
    folder.check(["manifest.json", "README.md"])  # before the long part
    held_out = [fold.held_out() for fold in folds]
    manifest: DetectorManifest | BpeManifest
    if isinstance(draft, DetectorManifest):
        table = tables.detections_as_table(inference.out_of_fold(draft, held_out, inference.detect))
        detector = DetectorValidation(draft, tables.detections_from_table(table, ensemble.dataset))
        manifest = detector.manifest(of_stand_ins=are_stand_ins(folds, ensemble))
        figures = detector.figures() | {"mistagged_low_energy": _mistagged(manifest, held_out)}
    else:
        table = tables.gradings_as_table(inference.out_of_fold(draft, held_out, inference.grade))
        raw = tables.gradings_from_table(table, ensemble.dataset)
        inherited = ensemble.inherited_borders(serving)
        classifier = BpeValidation(draft, raw, bool(serving.calibrate_grades), inherited)
        manifest = classifier.manifest()
        figures = classifier.figures()
    measured = {
        "weights_held_out_fold": ensemble.held_out_fold,
        "scored_folds": [fold.held_out_fold for fold in folds],
        "out_of_fold": figures,
    }
    files = {f"weights-{n}.onnx": weights for n, weights in enumerate(ensemble.weights(), 1)}
    members = tuple(
        Member(file=name, sha256=hashlib.sha256(weights).hexdigest())
        for name, weights in files.items()
    )
    manifest = manifest.model_copy(update={"measured": measured, "members": members})
    files["manifest.json"] = manifest.model_dump_json(indent=2).encode() + b"\n"
    files["README.md"] = model_card(manifest, ensemble, folds, out, note).encode()
    files[tables.TABLE_FILE] = table.encode()
    recipes = recipe_files(ensemble, folds[0])
    files |= {name: as_toml(recipe).encode() for name, recipe in recipes.items()}
    files[SEEN_FILE] = "".join(f"{line}\n" for line in sorted(ensemble.seen)).encode()
    folder.write(files)
    return manifest


def _mistagged(manifest: DetectorManifest, folds: Sequence[HeldOut]) -> dict[str, Any]:
    """How many held-out LE pictures the node refuses when they are tagged as REC."""
    swapped = [
        HeldOut(fold.weights, fold.dataset, [c.mistagged() for c in fold.cases if c.low_energy])
        for fold in folds
    ]
    detections = inference.out_of_fold(manifest, swapped, inference.detect)
    return {"images": len(detections), "refused": sum(each.is_refused for each in detections)}
