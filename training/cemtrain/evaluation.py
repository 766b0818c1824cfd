"""The two ways to get predictions on patients that a model never saw."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cemnode.analysis.manifest import DetectorManifest
from cemtrain import through_dicom
from cemtrain.bpe.stress import under_stress
from cemtrain.bpe.validation import validate
from cemtrain.dataset import Dataset
from cemtrain.detector.validation import Validation
from cemtrain.ensemble import Ensemble
from cemtrain.figures import Table
from cemtrain.predictions import Detection, Grading
from cemtrain.run import Run


class Evaluation(NamedTuple):
    method: str
    detections: Sequence[Detection]
    gradings: Sequence[Grading]
    stress: Table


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
        table = validation.under_stress() if stress else {}
        return Evaluation(method, validation.detections, [], table)
    draft, gradings = validate(draft, folds, calibrate_grades)
    return Evaluation(method, [], gradings, under_stress(draft, folds) if stress else {})


def of_bundles(dataset: Dataset, fold: int, bundles: dict[str, Path]) -> Evaluation:
    method = "The bundles were scored on DICOM files, through cemnode analyze."
    return Evaluation(method, *through_dicom.predict(dataset, fold, bundles), {})
