"""Write a bundle from finished runs, with its measured results and its model card."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from cemnode.analysis.bundle import Bundle, M
from cemnode.analysis.manifest import BpeManifest, DetectorManifest, Geometry, Member, Pass
from cemnode.analysis.results import BPE_LEVELS
from cemnode.settings_file import describe
from cemnode.study.roles import Role
from cemtrain import held_out
from cemtrain.bpe import metrics as bpe_metrics
from cemtrain.dataset import Case, Dataset
from cemtrain.detector import metrics as detector_metrics
from cemtrain.detector.calibration import calibrate, operating_point
from cemtrain.detector.network import CLASSES
from cemtrain.errors import DataError
from cemtrain.model_card import model_card
from cemtrain.onnx_weights import to_onnx
from cemtrain.run import Run
from cemtrain.samples import prepare

# With both, the result does not depend on which way up an image was stored.
PASSES = (Pass(), Pass(flip=True))


def export(
    run: Run, validation: Sequence[Run], dataset: Dataset, out: Path, name: str, version: str
) -> DetectorManifest | BpeManifest:
    """`run` gives the weights. Each `validation` run is scored on the fold that it held out."""
    _check_runs(run, validation, dataset)
    recipe = run.record.recipe
    shared: dict[str, Any] = {
        "name": name,
        "version": version,
        "members": [Member(file="weights.onnx", sha256="")],
        "channels": [Role.RECOMBINED],
        "geometry": Geometry(rows=recipe.shape[0], columns=recipe.shape[1]),
        "test_time_augmentation": PASSES,
        "labels": recipe.labels,
    }
    manifest: DetectorManifest | BpeManifest
    try:
        if recipe.task == "detection":
            manifest = DetectorManifest(**shared, classes=CLASSES, threshold=1)
        else:
            manifest = BpeManifest(**shared, classes=BPE_LEVELS)
    except ValidationError as error:
        raise DataError(describe(error)) from error

    if isinstance(manifest, DetectorManifest):
        folds = _held_out(manifest, validation, dataset)
        detections = [d for bundle, cases in folds for d in held_out.detect(bundle, dataset, cases)]
        calibration, threshold = calibrate(detections)
        point, results = operating_point(detections), detector_metrics.summarise(detections)
        update = {"calibration": calibration, "threshold": threshold, "operating_point": point}
    else:
        graded = _held_out(manifest, validation, dataset)
        gradings = [g for bundle, cases in graded for g in held_out.grade(bundle, dataset, cases)]
        update, results = {}, bpe_metrics.summarise(gradings)

    weights = _weights(run, dataset)
    measured = {
        "weights_held_out_fold": run.record.held_out_fold,
        "scored_folds": sorted(other.record.held_out_fold or 0 for other in validation),
        "out_of_fold": results,
    }
    member = Member(file="weights.onnx", sha256=hashlib.sha256(weights).hexdigest())
    manifest = manifest.model_copy(update={**update, "members": (member,), "measured": measured})
    out.mkdir(parents=True, exist_ok=True)
    (out / member.file).write_bytes(weights)
    (out / "manifest.json").write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")
    (out / "README.md").write_text(model_card(manifest, recipe, dataset), encoding="utf-8")
    return manifest


def _check_runs(run: Run, validation: Sequence[Run], dataset: Dataset) -> None:
    folds = [other.record.held_out_fold for other in validation]
    if None in folds or len(set(folds)) < len(folds):
        raise DataError("each run to score must hold out a fold of its own; see --validate-with")
    for other in (run, *validation):
        if other.record.data_digest != dataset.digest():
            raise DataError(f"{other.folder} was trained on another data set")
        if other.record.recipe != run.record.recipe:
            raise DataError(f"{other.folder} was trained with another recipe")


def _held_out(
    manifest: M, runs: Sequence[Run], dataset: Dataset
) -> Iterator[tuple[Bundle[M], list[Case]]]:
    for run in runs:
        cases = [case for case in dataset.cases if case.fold == run.record.held_out_fold]
        yield Bundle.from_weights(manifest, [_weights(run, dataset)]), cases


def _weights(run: Run, dataset: Dataset) -> bytes:
    """A finished run never changes, so its folder keeps the conversion."""
    path = run.folder / "weights.onnx"
    if not path.exists():
        examples = [
            prepare(dataset, case, run.record.recipe.shape).pixels for case in dataset.cases[:8]
        ]
        unfinished = path.with_suffix(".part")
        unfinished.write_bytes(to_onnx(run.trained_network(), examples))
        unfinished.replace(path)
    return path.read_bytes()
