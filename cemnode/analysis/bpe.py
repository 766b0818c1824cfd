"""Grade the background parenchymal enhancement of a view, a breast and a study."""

from collections.abc import Sequence

import numpy as np

from cemnode.analysis.bundle import Bundle
from cemnode.analysis.manifest import BpeManifest
from cemnode.analysis.results import BPE_LEVELS, Bpe
from cemnode.analysis.runtime import Array
from cemnode.imaging.channels import Channels

MAP_SHAPE = (48, 32)


def grade(bundle: Bundle[BpeManifest], channels: Channels) -> tuple[Bpe, Array]:
    """The grade, and the class activation maps over the frame by row, column and grade."""
    passes = bundle.run(channels)
    activations = [place.maps_to_frame(outputs["maps"], MAP_SHAPE) for place, outputs in passes]
    mean = np.mean([outputs["scores"] for _, outputs in passes], axis=0)
    calibration = bundle.manifest.calibration
    calibrated = calibration.apply(mean) if calibration else mean
    return Bpe.from_probabilities(calibrated), np.mean(activations, axis=0)


def local_grade(activations: Array, whole: Bpe) -> Array:
    """From 0 (speaks for minimal) to 1 (for marked), weighing the four maps against each other.

    The winner's map alone would glow over a breast without enhancement, as evidence for "minimal".
    Where no map speaks they would still tie, so below moderate all fades with the view's grade.
    """
    odds = np.exp(activations - activations.max(axis=-1, keepdims=True))
    local = (odds / odds.sum(axis=-1, keepdims=True)) @ np.linspace(0, 1, len(BPE_LEVELS))
    fading = min(1, whole.mean_grade / 2)
    return (local * fading).astype(np.float32)


def combine(grades: Sequence[Bpe]) -> Bpe:
    """The grade of a breast from its views, and of a study from its breasts.

    A geometric mean puts minimal and moderate together as mild; a plain one would pick either.
    """
    logs = np.log(np.clip([grade.probabilities for grade in grades], 1e-7, None))
    odds = np.exp(logs.mean(axis=0))
    return grades[0] if len(grades) == 1 else Bpe.from_probabilities(odds / odds.sum())
