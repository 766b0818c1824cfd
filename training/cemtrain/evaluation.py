"""The ways to get predictions on patients that a model never saw."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from cemnode.analysis.bundle import Bundle, released_bundle
from cemnode.analysis.manifest import DetectorManifest
from cemnode.analysis.models import Models
from cemtrain import on_cutouts, through_dicom
from cemtrain.bpe.stress import under_stress
from cemtrain.bpe.summary import MEASURES as BPE_MEASURES
from cemtrain.bpe.validation import validate
from cemtrain.dataset import Case, Dataset
from cemtrain.detector.froc import Froc
from cemtrain.detector.roc import auroc, marked_share
from cemtrain.detector.validation import Validation
from cemtrain.ensemble import Ensemble
from cemtrain.errors import DataError
from cemtrain.figures import TITLES, Table
from cemtrain.paired import Measure, compare_paired
from cemtrain.predictions import Detection, Grading, with_interval
from cemtrain.provenance import seen_by, unseen
from cemtrain.run import Run

TASKS = {"detection": "detector", "bpe": "bpe"}


class Evaluation(NamedTuple):
    method: str
    detections: Sequence[Detection]
    gradings: Sequence[Grading]
    tables: Mapping[str, Table]  # further ones, by their key in results.json


def of_runs(
    dataset: Dataset,
    runs: Sequence[Run],
    scales: Sequence[float] = (1,),
    fusion: Sequence[float] = (0, 0),
    calibrate_grades: bool = False,
    stress: bool = False,
) -> Evaluation:
    method = "Each fold was scored by runs that never saw it; suspicion scores are not calibrated."
    folds = Ensemble.by_fold(runs, dataset)
    draft = folds[0].draft_manifest(scales, fusion)
    if isinstance(draft, DetectorManifest):
        validation = Validation.of(draft, folds)
        tables = {"stress": validation.under_stress()} if stress else {}
        return Evaluation(method, validation.detections, [], tables)
    draft, gradings = validate(draft, folds, calibrate_grades)
    return Evaluation(
        method, [], gradings, {"stress": under_stress(draft, folds)} if stress else {}
    )


def of_bundles(
    dataset: Dataset, fold: int | None, named: dict[str, Path], against: Path | None = None
) -> Evaluation:
    """`named` holds `[models]` settings; without any, both released bundles are scored."""
    if against and len(named) != 1:
        raise DataError("--against compares with one bundle: give either --detector or --bpe")
    sides = [named, {key: located(against, key) for key in named}] if against else [named]
    models = [Models.read(side.get("detector"), side.get("bpe")) for side in sides]
    offered = cases = dataset.cases if fold is None else dataset.fold(fold)
    keys = list(named or TASKS.values())
    for bundle in (_bundle(each, key) for each in models for key in keys):
        if not (cases := unseen(cases, seen_by(bundle, dataset.cases))):
            raise DataError(
                f"{bundle.manifest.name} learned from these patients; its score would flatter"
            )
    found = [_predict(dataset, cases, *each, keys) for each in zip(models, sides, strict=True)]
    detections, gradings = found[0]
    tables: dict[str, Table] = {}
    if not (detections or gradings):
        raise DataError("none of these views has the labels and channels that the bundle needs")
    if detections:
        measures = _detection_measures(models[0])
        tables["at_threshold"] = {
            title: {"Value": with_interval(measures[title], detections)}
            for title in list(measures)[:2]
        }
    if against:
        ours, theirs = map(_detection_measures if detections else _bpe_measures, models)
        both = {title: (ours[title], theirs[title]) for title in ours}
        tables["comparison"] = compare_paired(
            detections or gradings, found[1][0] or found[1][1], both
        )
    names = (_bundle(each, key).manifest for each in models for key in keys)
    method = f"Scored: {', '.join(f'{m.name} {m.version}' for m in names)}. "
    method += "The node's own code cut out and analysed the views."
    if len(cases) < len(offered):
        method += f" {len(offered) - len(cases)} views of patients seen in training were left out."
    return Evaluation(method, detections, gradings, tables)


def located(path: Path, key: str) -> Path:
    """The word `released` stands for that bundle."""
    return released_bundle(key) if path == Path("released") else path


def _bundle(models: Models, key: str) -> Bundle:
    return models.detector if key == "detector" else models.classifier


def _predict(
    dataset: Dataset, cases: Sequence[Case], models: Models, named: dict[str, Path], keys: list[str]
) -> tuple[list[Detection], list[Grading]]:
    if not dataset.is_cut_out:
        detections, gradings = through_dicom.predict(dataset, cases, models, named)
        return detections * ("detector" in keys), gradings * ("bpe" in keys)
    has_pathology = "detector" in keys and any(case.pathology for case in cases)
    return (
        on_cutouts.detect(models.detector, dataset, cases) if has_pathology else [],
        on_cutouts.grade(models.classifier, dataset, cases) if "bpe" in keys else [],
    )


def _detection_measures(models: Models) -> dict[str, Measure]:
    marked = partial(marked_share, threshold=models.detector.manifest.threshold)
    return {
        "Breast sensitivity at the bundle's threshold": partial(marked, with_cancer=True),
        "Breast specificity at the bundle's threshold": lambda p: 1 - marked(p, with_cancer=False),
        TITLES["breast_auroc"]: auroc,
        TITLES["aufroc_0.3"]: lambda patients: Froc.of(patients).area(),
    }


def _bpe_measures(_: Models) -> dict[str, Measure]:
    def without_cancer(measure: Measure, patients: Any) -> float:
        return measure([[g for g in own if g.case.pathology != "malignant"] for own in patients])

    return {
        TITLES[f"{k}_non_malignant"]: partial(without_cancer, f) for k, f in BPE_MEASURES.items()
    }
