"""Predict each fold with the runs that held it out, through the node's own inference code."""

import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from cemnode.analysis import bpe, findings
from cemnode.analysis.bundle import Bundle, M
from cemnode.analysis.manifest import BpeManifest, DetectorManifest
from cemnode.errors import UnusableImage
from cemnode.imaging.channels import Channels, cut_channels
from cemnode.imaging.decode import read_raster
from cemnode.imaging.frame import Picture
from cemnode.phantom.study import write_study
from cemnode.study.roles import Role
from cemtrain.conditions import Condition
from cemtrain.dataset import Case, Dataset
from cemtrain.ensemble import Ensemble
from cemtrain.lesions import lesion_boxes
from cemtrain.pictures import channels_of, read_pictures
from cemtrain.predictions import Detection, Grading
from cemtrain.progress import for_each

T = TypeVar("T")


def for_each_case(
    manifest: M, folds: Sequence[Ensemble], predict: Callable[[Bundle[M], Dataset, Case], T]
) -> list[T]:
    return [
        prediction
        for fold in folds
        for prediction in each_of(
            Bundle(manifest, fold.weights()), fold.dataset, fold.cases(True), predict
        )
    ]


def each_of(
    bundle: Bundle[M],
    dataset: Dataset,
    cases: Sequence[Case],
    predict: Callable[[Bundle[M], Dataset, Case], T],
) -> list[T]:
    """Cases that lack a channel of the bundle are left out."""
    is_paired = Role.LOW_ENERGY in bundle.manifest.channels
    usable = [case for case in cases if case.low_energy or case.is_refused or not is_paired]
    return for_each(usable, partial(predict, bundle, dataset), "Scoring")


def detect(
    bundle: Bundle[DetectorManifest],
    dataset: Dataset,
    case: Case,
    condition: Condition | None = None,
) -> Detection:
    """The scores are of this view alone, and not calibrated."""
    pictures = read_pictures(dataset, case, Role.LOW_ENERGY in bundle.manifest.channels)
    shape = pictures[0].shape
    truth = lesion_boxes(case, shape)
    try:
        channels = (
            _from_dicom(case, *pictures, condition) if condition else channels_of(case, *pictures)
        )
        passes = findings.detect(bundle, channels)
    except UnusableImage:
        return Detection(case, truth, np.empty((0, 4)), np.empty(0))
    boxes, scores = findings.suppress(passes)
    boxes = channels[Role.RECOMBINED].frame.boxes_to_stored(boxes)
    if condition:
        boxes = condition.boxes_to_picture(boxes, case, shape)
    return Detection(case, truth, boxes, scores, findings.low_energy_logit(passes))


def grade(bundle: Bundle[BpeManifest], dataset: Dataset, case: Case) -> Grading:
    pictures = read_pictures(dataset, case, Role.LOW_ENERGY in bundle.manifest.channels)
    return grade_pictures(bundle, case, *pictures)


def grade_pictures(
    bundle: Bundle[BpeManifest], case: Case, recombined: Picture, low_energy: Picture | None
) -> Grading:
    try:
        return Grading(case, bpe.grade(bundle, channels_of(case, recombined, low_energy))[0])
    except UnusableImage:
        return Grading(case, None)


def _from_dicom(
    case: Case, recombined: Picture, low_energy: Picture | None, condition: Condition
) -> Channels:
    images = condition.images(case, recombined, low_energy)
    with tempfile.TemporaryDirectory() as scratch:
        raster, *low = map(read_raster, write_study(images, Path(scratch)))
    return cut_channels(raster, next(iter(low), None), spacing_mm=(condition.spacing_mm,) * 2)
