"""Evaluate finished bundles on the patients that they never saw."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from cemnode.analysis.bundle import Bundle, released_bundle
from cemnode.analysis.manifest import DetectorManifest
from cemnode.analysis.models import Models
from cemtrain.data.dataset import Case, CaseSet
from cemtrain.data.provenance import seen_by, unseen
from cemtrain.errors import DataError
from cemtrain.evaluate import inference, through_dicom
from cemtrain.evaluate.bpe import metrics
from cemtrain.evaluate.detector import roc
from cemtrain.evaluate.detector.summary import MEASURES, MEASURES_OF_MARKS
from cemtrain.evaluate.figures import TITLES
from cemtrain.evaluate.paired import Measure, compare_paired
from cemtrain.evaluate.predictions import Detection, Grading, fused, with_interval
from cemtrain.evaluate.report import Evaluation
from cemtrain.pages import Table

TASKS = {"detection": "detector", "bpe": "bpe"}  # each with its key under `[models]`

AT_THRESHOLD: dict[str, Measure] = {
    "Breast sensitivity at the bundle's threshold": roc.sensitivity,
    "Breast specificity at the bundle's threshold": roc.specificity,
}


def of_bundles(
    dataset: CaseSet, fold: int | None, named: dict[str, Path], against: Path | None = None
) -> Evaluation:
    """`named` holds `[models]` settings; without any, both released bundles are scored."""
    if against and len(named) != 1:
        raise DataError("--against compares with one bundle: give either --detector or --bpe")
    keys = list(named or TASKS.values())
    settings = [named, {key: located(against, key) for key in named}] if against else [named]
    models = [Models.read(each.get("detector"), each.get("bpe")) for each in settings]
    bundles = [_bundle(each, key) for each in models for key in keys]

    offered = cases = dataset.cases if fold is None else dataset.fold(fold)
    for bundle in bundles:
        if not (cases := unseen(cases, seen_by(bundle, dataset.cases))):
            raise DataError(
                f"{bundle.manifest.name} learned from these patients; its score would flatter"
            )
    detections, gradings = _predict(dataset, cases, models[0], named, keys)
    if not (detections or gradings):
        raise DataError("none of these views has the labels and channels that the bundle needs")

    tables: dict[str, Table] = {}
    if detections:
        tables["at_threshold"] = {
            title: {"Value": with_interval(measure, detections)}
            for title, measure in AT_THRESHOLD.items()
        }
    if against:
        other_detections, other_gradings = _predict(dataset, cases, models[1], settings[1], keys)
        if detections:
            tables["comparison"] = compare_detectors(detections, other_detections)
        else:
            tables["comparison"] = compare_classifiers(gradings, other_gradings)

    names = ", ".join(f"{each.manifest.name} {each.manifest.version}" for each in bundles)
    method = f"Scored: {names}. The node's own code cut out and analysed the views."
    if len(cases) < len(offered):
        method += f" {len(offered) - len(cases)} views of patients seen in training were left out."
    return Evaluation(method, detections, gradings, tables)


def compare_detectors(own: Sequence[Detection], other: Sequence[Detection]) -> Table:
    """Each measure of both detectors on the cases that both have, and their difference."""
    keys = ("breast_auroc", "auroc_against_benign", "aufroc_0.3")
    measures = {key: MEASURES[key] for key in keys} | MEASURES_OF_MARKS
    return compare_paired(own, other, AT_THRESHOLD | {TITLES[k]: f for k, f in measures.items()})


def compare_classifiers(own: Sequence[Grading], other: Sequence[Grading]) -> Table:
    """The same for two BPE classifiers, on the images without cancer."""

    def without_cancer(measure: Measure, patients: Any) -> float:
        return measure([[g for g in own if g.case.pathology != "malignant"] for own in patients])

    measures = {
        TITLES[f"{key}_non_malignant"]: partial(without_cancer, measure)
        for key, measure in metrics.MEASURES.items()
    }
    return compare_paired(own, other, measures)


def located(path: Path, key: str) -> Path:
    """The folder of a bundle, where the word `released` stands for the released one."""
    return released_bundle(key) if path == Path("released") else path


def detect_as_served(
    bundle: Bundle[DetectorManifest], dataset: CaseSet, cases: Sequence[Case]
) -> list[Detection]:
    """Calibrated and fused. Views without a pathology take part, as they would in the node."""
    manifest = bundle.manifest
    calibrated = [
        replace(each, scores=manifest.calibration.apply(each.scores), threshold=manifest.threshold)
        for each in inference.each_of(bundle, dataset, cases, inference.detect)
    ]
    return [each for each in fused(manifest.fusion, calibrated) if each.case.pathology]


def _bundle(models: Models, key: str) -> Bundle:
    return models.detector if key == "detector" else models.classifier


def _predict(
    dataset: CaseSet,
    cases: Sequence[Case],
    models: Models,
    named: Mapping[str, Path],
    keys: Sequence[str],
) -> tuple[list[Detection], list[Grading]]:
    """A site's pictures are the node's own cut of DICOM. Others are turned into DICOM first."""
    if not dataset.is_cut_out:
        detections, gradings = through_dicom.predict(dataset, cases, models, named)
        return detections if "detector" in keys else [], gradings if "bpe" in keys else []
    detections, gradings = [], []
    if "detector" in keys and any(case.pathology for case in cases):
        detections = detect_as_served(models.detector, dataset, cases)
    if "bpe" in keys:
        graded = [case for case in cases if case.bpe_readings]
        gradings = inference.each_of(models.classifier, dataset, graded, inference.grade)
    return detections, gradings
