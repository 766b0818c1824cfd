"""From a detector's raw boxes to findings and heat maps, all in frame coordinates."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cemnode.analysis.boxes import Boxes, areas, intersections, iou
from cemnode.analysis.bundle import Bundle
from cemnode.analysis.manifest import MALIGNANT, DetectorManifest
from cemnode.analysis.runtime import Array
from cemnode.errors import UnusableImage
from cemnode.imaging.channels import Channels

MAX_FINDINGS = 10
MIN_SCORE = 0.005  # before calibration; the strongest box is kept whatever its score
SAME_LESION_OVERLAP = 0.4  # of the smaller box, so that parts of a large lesion join it
HEAT_SHAPE = (72, 48)
HEAT_BOXES = 2000  # per pass and colour; one large lesion alone gives hundreds


@dataclass(frozen=True)
class Candidates:
    """The boxes of one member in one pass, before suppression and calibration."""

    boxes: Boxes
    malignant: NDArray[np.float64]
    benign: NDArray[np.float64]
    low_energy: float = 0  # the logit that the image is no recombined one


def detect(bundle: Bundle[DetectorManifest], channels: Channels) -> list[Candidates]:
    malignant = bundle.manifest.classes.index(MALIGNANT)
    passes = []
    for placement, (raw_boxes, raw_scores, *low_energy) in bundle.run(channels):
        boxes, scores = placement.boxes_to_frame(raw_boxes.astype(float)), raw_scores.astype(float)
        benign = np.delete(scores, malignant, axis=1).max(axis=1, initial=0)
        inside = areas(boxes) > 1e-9
        found = boxes[inside], scores[inside, malignant], benign[inside]
        passes.append(Candidates(*found, *(logit.item() for logit in low_energy)))
    limit = bundle.manifest.low_energy_limit
    if limit is not None and low_energy_logit(passes) > limit:
        raise UnusableImage("it is tagged as recombined, but looks like a low-energy image")
    return passes


def low_energy_logit(passes: list[Candidates]) -> float:
    return float(np.mean([each.low_energy for each in passes]))


def suppress(passes: list[Candidates]) -> tuple[Boxes, NDArray[np.float64]]:
    """Class-agnostic NMS over all passes: one box and malignant score per lesion, strongest first.

    A lesion's score is the mean over passes of the best score each gave it, so a box that only
    one member of an ensemble sees counts for little.
    """
    boxes = np.concatenate([each.boxes for each in passes])
    scores = np.concatenate([each.malignant for each in passes])
    origin = np.concatenate([np.full(len(each.boxes), n) for n, each in enumerate(passes)])
    found_boxes: list[Boxes] = []
    found_scores: list[float] = []
    while len(scores) and len(found_scores) < MAX_FINDINGS:
        best = scores.argmax()
        if found_scores and scores[best] < MIN_SCORE:
            break
        smaller = np.minimum(areas(boxes[best]), areas(boxes))
        same = intersections(boxes[best], boxes) >= SAME_LESION_OVERLAP * smaller
        votes = [scores[same & (origin == n)].max(initial=0) for n in range(len(passes))]
        weights = same * (iou(boxes[best], boxes) > 0.4) * (scores + 1e-12)
        found_boxes.append(np.average(boxes, axis=0, weights=weights))
        found_scores.append(np.mean(votes))
        boxes, scores, origin = boxes[~same], scores[~same], origin[~same]
    order = np.argsort(found_scores)[::-1]
    return np.reshape(found_boxes, (-1, 4))[order], np.array(found_scores)[order]


def heat(boxes: Boxes, scores: NDArray[np.float64]) -> Array:
    """The upper envelope of one Gaussian per box: as high as its score, half that at its edge."""
    strongest = np.argsort(scores)[::-1][:HEAT_BOXES]
    strongest = strongest[scores[strongest] > 0.02]
    boxes, scores = boxes[strongest], scores[strongest]
    centres, radii = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2

    def profile(axis: int, cells: int) -> Array:
        offsets = (np.arange(cells) + 0.5) / cells - centres[:, axis, None]
        return (0.5 ** ((offsets / radii[:, axis, None]) ** 2)).astype(np.float32)

    down = profile(1, HEAT_SHAPE[0]) * scores[:, None].astype(np.float32)
    across = profile(0, HEAT_SHAPE[1])
    return np.stack([(row[:, None] * across).max(axis=0, initial=0) for row in down.T])
