"""Grade the background parenchymal enhancement of one view."""

import cv2
import numpy as np

from cemnode.analysis.bundle import Bundle, Channels
from cemnode.analysis.manifest import BpeManifest
from cemnode.analysis.results import BPE_LEVELS, Bpe
from cemnode.analysis.runtime import Array

MAP_SHAPE = (48, 32)


def grade(bundle: Bundle[BpeManifest], channels: Channels) -> tuple[Bpe, Array]:
    """The grade, and a map over the frame from 0 (speaks for minimal) to 1 (for marked).

    The map weighs the four class activation maps against each other. The winner's map alone
    would glow over a breast without enhancement, as evidence for "minimal".
    """
    probabilities, activations = [], []
    for each, (scores, maps) in bundle.run(channels):
        rows, columns = (round(side / each.scale) for side in MAP_SHAPE)
        maps = np.asarray(cv2.resize(maps.transpose(1, 2, 0), (columns, rows)), np.float32)
        activations.append(maps[: MAP_SHAPE[0], : MAP_SHAPE[1]][:: -1 if each.flip else 1])
        probabilities.append(scores)
    activation = np.mean(activations, axis=0)
    odds = np.exp(activation - activation.max(axis=-1, keepdims=True))
    local = (odds / odds.sum(axis=-1, keepdims=True)) @ np.linspace(0, 1, len(BPE_LEVELS))
    return Bpe.from_probabilities(np.mean(probabilities, axis=0)), local.astype(np.float32)
