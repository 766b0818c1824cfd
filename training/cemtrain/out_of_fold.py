"""Predict each fold with the runs that held it out, through the node's own inference code."""

from collections.abc import Iterator, Sequence

import numpy as np

from cemnode.analysis import bpe, lesions
from cemnode.analysis.bundle import Bundle, Channels, M
from cemnode.analysis.manifest import BpeManifest, DetectorManifest
from cemnode.analysis.results import BPE_LEVELS
from cemnode.errors import UnusableImage
from cemnode.imaging.frame import Shape
from cemnode.study.roles import Role
from cemtrain.dataset import Case
from cemtrain.ensemble import Ensemble
from cemtrain.lesions import lesion_boxes
from cemtrain.pictures import channels_of, read_pictures
from cemtrain.predictions import Detection, Grading


def detect(manifest: DetectorManifest, folds: Sequence[Ensemble]) -> list[Detection]:
    """The scores are not calibrated."""
    detections = []
    for bundle, case, shape, channels in _inputs(manifest, folds):
        boxes, scores = np.empty((0, 4)), np.empty(0)
        if channels:
            boxes, scores = lesions.suppress(lesions.detect(bundle, channels))
            boxes = channels[Role.RECOMBINED].frame.boxes_to_stored(boxes)
        detections.append(Detection(case, lesion_boxes(case, shape), boxes, scores))
    return detections


def grade(manifest: BpeManifest, folds: Sequence[Ensemble]) -> list[Grading]:
    return [
        Grading(case, BPE_LEVELS.index(bpe.grade(bundle, channels)[0].level) if channels else None)
        for bundle, case, _, channels in _inputs(manifest, folds)
    ]


def _inputs(
    manifest: M, folds: Sequence[Ensemble]
) -> Iterator[tuple[Bundle[M], Case, Shape, Channels]]:
    """The channels are empty for an image that the node refuses."""
    for ensemble in folds:
        bundle = Bundle.from_weights(manifest, ensemble.weights())
        for case in ensemble.cases(held_out=True):
            pictures = read_pictures(ensemble.dataset, case, Role.LOW_ENERGY in manifest.channels)
            try:
                channels = channels_of(*pictures)
            except UnusableImage:
                channels = {}
            yield bundle, case, pictures[0].shape, channels
