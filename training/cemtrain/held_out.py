"""Predict cases with a bundle, through the node's own preprocessing and inference."""

from collections.abc import Sequence

import numpy as np

from cemnode.analysis import bpe, lesions
from cemnode.analysis.bundle import Bundle
from cemnode.analysis.manifest import BpeManifest, DetectorManifest
from cemnode.analysis.models import cut_channels
from cemnode.analysis.results import BPE_LEVELS
from cemnode.errors import UnusableImage
from cemnode.imaging.raster import Raster
from cemnode.study.roles import Role
from cemtrain.dataset import Case, Dataset
from cemtrain.lesions import cancer_boxes
from cemtrain.predictions import Detection, Grading


def detect(
    bundle: Bundle[DetectorManifest], dataset: Dataset, cases: Sequence[Case]
) -> list[Detection]:
    """The scores are not calibrated."""
    detections = []
    for case in cases:
        picture = dataset.picture(case.recombined)
        try:
            channels = cut_channels(Raster.from_picture(picture), None)
            boxes, scores = lesions.suppress(lesions.detect(bundle, channels))
            boxes = channels[Role.RECOMBINED].frame.boxes_to_stored(boxes)
        except UnusableImage:
            boxes, scores = np.empty((0, 4)), np.empty(0)
        detections.append(Detection(case, cancer_boxes(case, picture.shape), boxes, scores))
    return detections


def grade(bundle: Bundle[BpeManifest], dataset: Dataset, cases: Sequence[Case]) -> list[Grading]:
    gradings = []
    for case in cases:
        try:
            channels = cut_channels(Raster.from_picture(dataset.picture(case.recombined)), None)
            gradings.append(Grading(case, BPE_LEVELS.index(bpe.grade(bundle, channels)[0].level)))
        except UnusableImage:
            gradings.append(Grading(case, None))
    return gradings
