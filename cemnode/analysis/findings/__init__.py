"""From a detector's raw boxes to findings, in frame coordinates."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from cemnode.analysis.boxes import Boxes, areas, intersections, iou
from cemnode.analysis.bundle import Bundle
from cemnode.analysis.findings import outlines
from cemnode.analysis.geometry import Placement
from cemnode.analysis.manifest import MALIGNANT, OUTLINE_MAP, DetectorManifest
from cemnode.analysis.runtime import Array
from cemnode.errors import BundleError, UnusableImage
from cemnode.imaging.channels import Channels

MAX_FINDINGS = 10
MIN_SCORE = 0.005  # before calibration; the strongest box is kept whatever its score
SAME_LESION_OVERLAP = 0.4  # of the smaller box, so that parts of a large lesion join it


@dataclass(frozen=True)
class Proposals:
    """The boxes of one member in one pass, before suppression and calibration."""

    boxes: Boxes
    malignant: NDArray[np.float64]
    benign: NDArray[np.float64]
    low_energy: float = 0  # the logit that the image is no recombined one
    descriptors: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)  # of each box
    outline_map: Array | None = None


@dataclass(frozen=True)
class RawFinding:
    """A finding whose score is not yet calibrated or fused."""

    box: Boxes
    score: float
    descriptors: Mapping[str, float] = field(default_factory=dict)  # probabilities, by name
    outline: outlines.Outline | None = None  # None if the detector has no outline map


def detect(bundle: Bundle[DetectorManifest], channels: Channels) -> list[Proposals]:
    """Run the detector. Raises `UnusableImage`, also for an LE image that is tagged as REC."""
    passes = [_proposals(bundle.manifest, *each) for each in bundle.run(channels)]
    limit = bundle.manifest.low_energy_limit
    if limit is not None and low_energy_logit(passes) > limit:
        raise UnusableImage("it is tagged as recombined, but looks like a low-energy image")
    return passes


def _proposals(
    manifest: DetectorManifest, placement: Placement, outputs: Mapping[str, Array]
) -> Proposals:
    boxes = placement.boxes_to_frame(outputs["boxes"].astype(float))
    inside = areas(boxes) > 1e-9
    scores = outputs["scores"][inside].astype(float)
    malignant = manifest.classes.index(MALIGNANT)
    descriptors = {}
    if manifest.descriptors:
        if outputs["descriptors"].shape != (len(boxes), len(manifest.descriptors)):
            raise BundleError("the detector's descriptors do not fit its manifest")
        columns = outputs["descriptors"][inside].astype(float).T
        descriptors = dict(zip(manifest.descriptors, columns, strict=True))
    outline_map = None
    if OUTLINE_MAP in manifest.maps:
        maps = placement.maps_to_frame(outputs["maps"], outlines.MAP_SHAPE)
        outline_map = maps[..., manifest.maps.index(OUTLINE_MAP)]
    return Proposals(
        boxes[inside],
        scores[:, malignant],
        np.delete(scores, malignant, axis=1).max(axis=1, initial=0),
        outputs["low_energy"].item() if "low_energy" in outputs else 0,
        descriptors,
        outline_map,
    )


def low_energy_logit(passes: list[Proposals]) -> float:
    """How much the image looks like an LE one, over all passes."""
    return float(np.mean([each.low_energy for each in passes]))


def suppress(passes: list[Proposals]) -> list[RawFinding]:
    """Class-agnostic NMS over all passes: one finding per lesion, strongest first.

    A finding's score is the mean over passes of the best malignant score that each gave it, so a
    box that only one member of an ensemble sees counts for little.
    """
    boxes = np.concatenate([each.boxes for each in passes])
    scores = np.concatenate([each.malignant for each in passes])
    origin = np.concatenate([np.full(len(each.boxes), n) for n, each in enumerate(passes)])
    descriptors = {
        name: np.concatenate([each.descriptors[name] for each in passes])
        for name in passes[0].descriptors
    }
    maps = [each.outline_map for each in passes if each.outline_map is not None]
    outline_map = np.mean(maps, axis=0) if maps else None

    found: list[RawFinding] = []
    sizes = areas(boxes)
    left = np.ones(len(scores), bool)
    while left.any() and len(found) < MAX_FINDINGS:
        best = np.where(left, scores, -1).argmax()
        if found and scores[best] < MIN_SCORE:
            break
        smaller = np.minimum(sizes[best], sizes)
        overlaps = intersections(boxes[best], boxes) >= SAME_LESION_OVERLAP * smaller
        same = np.flatnonzero(left & overlaps)
        votes = [scores[same[origin[same] == n]].max(initial=0) for n in range(len(passes))]
        weights = np.where(iou(boxes[best], boxes[same]) > 0.4, scores[same] + 1e-12, 0)
        weights /= weights.sum()
        box = weights @ boxes[same]
        described = {name: float(weights @ each[same]) for name, each in descriptors.items()}
        outline = None if outline_map is None else outlines.trace(outline_map, box)
        found.append(RawFinding(box, float(np.mean(votes)), described, outline))
        left[same] = False
    return sorted(found, key=lambda finding: -finding.score)
