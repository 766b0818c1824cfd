"""Grade the background parenchymal enhancement of a view, a breast and a study."""

from collections.abc import Sequence

import cv2
import numpy as np

from cemnode.analysis.bundle import Bundle
from cemnode.analysis.manifest import BpeManifest
from cemnode.analysis.results import BPE_LEVELS, Bpe
from cemnode.analysis.runtime import Array
from cemnode.imaging.channels import Channels
from cemnode.imaging.frame import Picture

MAP_SHAPE = (48, 32)
DRAWN_SIDE = 180  # cells along the longer side of the map that is drawn
SKIN = 0.025  # its thickness, as a share of the breast's longer side


def grade(bundle: Bundle[BpeManifest], channels: Channels) -> tuple[Bpe, Array]:
    """The grade, and the class activation maps over the frame by row, column and grade."""
    passes = bundle.run(channels)
    activations = [place.maps_to_frame(outputs["maps"], MAP_SHAPE) for place, outputs in passes]
    mean = np.mean([outputs["scores"] for _, outputs in passes], axis=0)
    calibration = bundle.manifest.calibration
    calibrated = calibration.apply(mean) if calibration else mean
    return Bpe.from_probabilities(calibrated), np.mean(activations, axis=0)


def enhancement_map(activations: Array, whole: Bpe, breast: Picture) -> Array:
    """Where in the `breast` the tissue enhances and raised the grade, from 0 to 1.

    The grades' maps are weighed against each other, since the winner's alone would glow over a
    breast without enhancement, as evidence for "minimal". The result is coarse and spills over
    fat and skin, so only its upper half counts, and only where the picture is bright under the
    skin. It peaks at the view's own grade, with 1 for marked.
    """
    rows, columns = (max(1, round(side * DRAWN_SIDE / max(breast.shape))) for side in breast.shape)
    greys = cv2.GaussianBlur(cv2.resize(breast, (columns, rows)), (0, 0), 1)
    inside = cv2.resize(breast, (columns, rows), interpolation=cv2.INTER_NEAREST) > 0
    depth = cv2.distanceTransform(inside.view(np.uint8), cv2.DIST_L2, 3) / (SKIN * DRAWN_SIDE)
    if not (tissue := depth > 1).any():
        return np.zeros((rows, columns), np.float32)

    def upper_half(values: np.ndarray) -> np.ndarray:
        low, high = np.percentile(values[tissue], [45, 90])
        return np.asarray((values - low) / max(high - low, 1e-6)).clip(0, 1)

    weights = np.linspace(-1, 1, len(BPE_LEVELS), dtype=np.float32)
    evidence = upper_half(cv2.resize(activations @ weights, (columns, rows)))
    located = np.sqrt(evidence * upper_half(greys)) * np.clip(depth - 1, 0, 1)
    return np.asarray(located * whole.mean_grade / (len(BPE_LEVELS) - 1), np.float32)


def combine(grades: Sequence[Bpe]) -> Bpe:
    """The grade of a breast from its views, and of a study from its breasts.

    A geometric mean puts minimal and moderate together as mild; a plain one would pick either.
    """
    logs = np.log(np.clip([grade.probabilities for grade in grades], 1e-7, None))
    odds = np.exp(logs.mean(axis=0))
    return grades[0] if len(grades) == 1 else Bpe.from_probabilities(odds / odds.sum())
