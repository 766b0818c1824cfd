"""What recombination shows that is not iodine. Amplitudes are in grey levels."""

import math

import torch
from torch import Tensor

from cemtrain.data.augmentation.fields import (
    add_to_recombined,
    centred_coordinates,
    chance,
    depth,
    either_way,
    resample,
    texture,
    uniform,
)


def noise(grey: Tensor) -> Tensor:
    """White noise of unit spread."""
    return torch.randn_like(grey[:, -1:])


def ripple(grey: Tensor) -> Tensor:
    """Motion between the two exposures embosses the tissue: light and dark lines across it."""
    x, y = centred_coordinates(grey)
    angle = either_way(grey, math.pi)
    rows = grey.shape[2]
    along = (angle.cos() * x - angle.sin() * y) / uniform(grey, 2, 6)
    across = angle.sin() * x + angle.cos() * y + texture(grey, rows / 20) * rows / 150
    tissue = texture(grey, max(0.6, rows / 400))
    wrapped = (across + rows / 2) % rows - rows / 2
    embossed = resample(tissue, along, wrapped + 0.5, "bilinear")
    embossed -= resample(tissue, along, wrapped - 0.5, "bilinear")
    stripes = (across * 2 * math.pi / (rows * uniform(grey, 0.008, 0.03))).sin()
    lines = torch.where(chance(grey, 0.3), stripes, embossed)
    patchy = (1 + 0.5 * texture(grey, rows / 10)).clamp(min=0)
    return lines / lines.std((2, 3), keepdim=True) * patchy


def rim(grey: Tensor) -> Tensor:
    """The breast-within-breast: scatter brightens the edge of the fully compressed part."""
    inward = depth(grey, grey.shape[2] / 12) - uniform(grey, 0.3, 0.85)
    edge = (inward / uniform(grey, 0.015, 0.06)).sigmoid()
    fading = (-inward.clamp(min=0) / uniform(grey, 0.08, 0.6)).exp()
    return edge * fading * (1 + 0.3 * texture(grey, grey.shape[2] / 6)).clamp(min=0)


STRONGEST = {noise: 8, ripple: 8, rim: 60}


def add_artefacts(grey: Tensor, share: float) -> Tensor:
    """Add each kind of artefact to `share` of the images."""
    change = torch.zeros_like(grey[:, -1:])
    for kind, strongest in STRONGEST.items():
        if (chosen := chance(grey, share).flatten()).any():
            change[chosen] += kind(grey[chosen]) * uniform(grey[chosen], 0, strongest)
    return add_to_recombined(grey, change)
