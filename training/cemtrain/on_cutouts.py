"""Score finished bundles on a site's data, whose breasts the node's code has already cut out."""

from collections.abc import Sequence
from dataclasses import replace

from cemnode.analysis.bundle import Bundle
from cemnode.analysis.manifest import BpeManifest, DetectorManifest
from cemtrain import out_of_fold
from cemtrain.dataset import Case, Dataset
from cemtrain.detector.validation import fused
from cemtrain.predictions import Detection, Grading


def detect(
    bundle: Bundle[DetectorManifest], dataset: Dataset, cases: Sequence[Case]
) -> list[Detection]:
    """Views without a pathology are analysed too, since the node would fuse them in."""
    manifest, raw = bundle.manifest, out_of_fold.each_of(bundle, dataset, cases, out_of_fold.detect)
    calibrated = [replace(each, scores=manifest.calibration.apply(each.scores)) for each in raw]
    return [each for each in fused(manifest.fusion, calibrated) if each.case.pathology]


def grade(bundle: Bundle[BpeManifest], dataset: Dataset, cases: Sequence[Case]) -> list[Grading]:
    graded = [case for case in cases if case.bpe_readings]
    return out_of_fold.each_of(bundle, dataset, graded, out_of_fold.grade)
