"""Predict cases with a bundle, through the node's own inference code."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from cemnode.analysis import bpe, findings
from cemnode.analysis.bundle import Bundle, M
from cemnode.analysis.manifest import BpeManifest, DetectorManifest
from cemnode.errors import UnusableImage
from cemnode.imaging.channels import Channels
from cemnode.study.roles import Role
from cemtrain.data.conditions import Condition
from cemtrain.data.dataset import Case, CaseSet
from cemtrain.data.pictures import read_channels, read_pictures
from cemtrain.evaluate.predictions import Detection, Grading
from cemtrain.progress import for_each

T = TypeVar("T")
Predict = Callable[[Bundle[M], CaseSet, Case], T]


@dataclass(frozen=True)
class HeldOut:
    """ONNX weights, and cases that they never saw."""

    weights: list[bytes]
    dataset: CaseSet
    cases: Sequence[Case]


def out_of_fold(manifest: M, folds: Sequence[HeldOut], predict: Predict[M, T]) -> list[T]:
    """Predict the cases of each fold with that fold's weights under `manifest`."""
    return [
        prediction
        for fold in folds
        for prediction in each_of(Bundle(manifest, fold.weights), fold.dataset, fold.cases, predict)
    ]


def each_of(
    bundle: Bundle[M], dataset: CaseSet, cases: Sequence[Case], predict: Predict[M, T]
) -> list[T]:
    """Predict the cases on all cores. Those that lack a channel of the bundle are left out."""
    is_paired = Role.LOW_ENERGY in bundle.manifest.channels
    usable = [case for case in cases if case.low_energy or case.is_refused or not is_paired]
    return for_each(usable, partial(predict, bundle, dataset), "Scoring")


def detect(
    bundle: Bundle[DetectorManifest],
    dataset: CaseSet,
    case: Case,
    condition: Condition | None = None,
) -> Detection:
    """The findings of this view alone, with raw scores."""
    shape = dataset.shape(case)
    try:
        channels = _channels(bundle, dataset, case, condition)
        passes = findings.detect(bundle, channels)
    except UnusableImage:
        return Detection.refused(case, shape)
    found = findings.suppress(passes)
    frame = channels.recombined.frame

    def in_picture(points: np.ndarray) -> np.ndarray:
        return condition.points_to_picture(points, case, shape) if condition else points

    corners = frame.boxes_to_stored([each.box for each in found]).reshape(-1, 2)
    outlines = [each.outline for each in found if each.outline is not None]
    return Detection(
        case,
        shape,
        in_picture(corners).reshape(-1, 4),
        np.array([each.score for each in found]),
        findings.low_energy_logit(passes),
        [each.descriptors for each in found if each.descriptors],
        [[in_picture(frame.points_to_stored(p)) for p in outline] for outline in outlines],
    )


def grade(
    bundle: Bundle[BpeManifest], dataset: CaseSet, case: Case, condition: Condition | None = None
) -> Grading:
    """The BPE grade of this view."""
    try:
        return Grading(case, bpe.grade(bundle, _channels(bundle, dataset, case, condition))[0])
    except UnusableImage:
        return Grading(case, None)


def _channels(
    bundle: Bundle[M], dataset: CaseSet, case: Case, condition: Condition | None
) -> Channels:
    if set(case.kinds) & set(bundle.manifest.cannot_assess):
        raise UnusableImage("the model was not trained on this kind of image")
    is_paired = Role.LOW_ENERGY in bundle.manifest.channels
    if condition:
        return condition.channels(case, *read_pictures(dataset, case, is_paired))
    return read_channels(dataset, case, is_paired)[0]
