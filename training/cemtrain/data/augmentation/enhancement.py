"""Simulated BPE, because the public images hold almost no marked cases."""

from functools import partial

import torch
from torch import Tensor

from cemtrain.data.augmentation.fields import (
    USUAL_HEIGHT_MM,
    add_to_recombined,
    centred_coordinates,
    chance,
    depth,
    either_way,
    smooth,
    texture,
    uniform,
    weighted_mean,
)
from cemtrain.data.batch import Batch

GRAIN_MM = 1.05  # the blur that gives noise a texture length of 3.5 mm
SCALES = ((0.7, 1.2), (1.4, 0.9), (3.5, 0.5))  # of the grain, each with its greatest weight
# Spread of the uptake for each step of grade. With it, simulated and real images of a grade have
# the same band-pass contrast.
GREY_PER_GRADE = 4
USUAL_EXTENT = 0.8
FAINTEST_GRADE = 0.12  # minimal is not none


def uptake(grey: Tensor, extent: Tensor) -> Tensor:
    """Granular enhancement of unit spread, over about `extent` of the gland."""
    rows = grey.shape[2]
    lobules = _lobules(grey)
    # From separate foci to a confluent blush.
    foci = torch.nn.functional.softplus(lobules - uniform(grey, -2, 0.3), beta=2)
    foci = foci / foci.std((2, 3), keepdim=True) + 3 * uniform(grey) ** 2
    under_fat = (depth(grey, rows / 25) * uniform(grey, 1, 2.5)).clamp(max=1) ** 2
    cover = texture(grey, rows / 14) + 2 * (depth(grey, rows / 8) - 0.5)
    region = (2.5 * (cover + torch.special.ndtri(extent.clamp(0.01, 0.99)))).sigmoid()
    return foci * under_fat * region


def gland_uptake(grey: Tensor) -> Tensor:
    """A whole gland that enhances, with grain of about unit spread. Fat lies before and behind it.

    Without these, whatever is bright and has an edge is a pasted lesion.
    """
    rows = grey.shape[2]
    x, y = centred_coordinates(grey)
    body = depth(grey, rows / 12) ** 2  # leaves out the armpit and the nipple
    x = x - weighted_mean(x, body)
    y = y - weighted_mean(y, body)
    x, y = (place / weighted_mean(place**2, body).sqrt().clamp(min=1) for place in (x, y))
    radius = torch.hypot(
        (x - uniform(grey, 0, 0.7)) / uniform(grey, 1.25, 2.1),
        (y + either_way(grey, 0.25)) / uniform(grey, 1.45, 2.2),
    )
    radius += uniform(grey, 0.02, 0.1) * texture(grey, rows / 35)
    region = ((1 - radius) / uniform(grey, 0.03, 0.15)).sigmoid()
    under_fat = (depth(grey, rows / 25) * uniform(grey, 1, 1.5)).clamp(max=1) ** 2
    stipple = _lobules(grey) + uniform(grey, 0, 1) * texture(grey, max(0.5, rows / 500))
    stipple *= uniform(grey, 0.6, 1.1) / stipple.std((2, 3), keepdim=True)
    return (stipple + uniform(grey, 1.5, 5)).clamp(min=0) * region * under_fat


def _lobules(grey: Tensor) -> Tensor:
    grain = GRAIN_MM * grey.shape[2] / USUAL_HEIGHT_MM
    scales = [uniform(grey, 0.2, top) * texture(grey, size * grain) for size, top in SCALES]
    lobules = torch.stack(scales).sum(dim=0)
    return lobules / lobules.std((2, 3), keepdim=True)


def enhance(batch: Batch, share: float, in_gland: float = 0) -> Batch:
    """Raise `share` of the minimal images to a random grade, by strength and extent together."""
    chosen = (batch.votes[:, 0] == 1) & chance(batch.grey, share).flatten()
    return batch.change(chosen, partial(_enhanced, in_gland=in_gland))


def _enhanced(batch: Batch, in_gland: float) -> Batch:
    grey = batch.grey
    grade = uniform(grey, 0.3, 3.9)
    extent = (grade / 4 + uniform(grey, 0, 0.45)).clamp(max=1)
    pattern = uptake(grey, extent) * (USUAL_EXTENT / extent.clamp(min=0.01)).sqrt()
    if in_gland:
        pattern = torch.where(chance(grey, in_gland), gland_uptake(grey), pattern)
    strength = GREY_PER_GRADE * grade * (1 + 2 * (grade - 3).clamp(min=0))  # marked has no end
    return _regraded(batch, strength * pattern, grade)


def amplify(batch: Batch, share: float) -> Batch:
    """Scale a breast's own pattern, and its grade with it: real patterns at every strength."""
    return batch.change(chance(batch.grey, share).flatten(), _amplified)


def _amplified(batch: Batch) -> Batch:
    recombined = batch.grey[:, -1:]
    rows = recombined.shape[2]
    gland = depth(recombined, rows / 30) ** 3
    level = smooth(recombined * gland, rows / 14) / smooth(gland, rows / 14).clamp(min=1e-3)
    pattern = (smooth(recombined, 0.8) - level) * gland
    # Iodine only adds, so the dark parts of the pattern stay where they are.
    pattern += 1.3 * smooth(pattern.abs(), rows / 25) * gland
    gain = uniform(recombined, -0.3, 0.9).exp()
    grade = (batch.votes * _grades(batch)).sum(dim=1).clamp(min=FAINTEST_GRADE)
    return _regraded(batch, (gain - 1) * pattern, grade[:, None, None, None] * gain)


def _regraded(batch: Batch, change: Tensor, grade: Tensor) -> Batch:
    """A grade between two levels splits its votes between them."""
    votes = (1 - (_grades(batch) - grade.flatten(1).clamp(max=3)).abs()).clamp(min=0)
    return batch._replace(grey=add_to_recombined(batch.grey, change), votes=votes)


def _grades(batch: Batch) -> Tensor:
    return torch.arange(batch.votes.shape[1], device=batch.votes.device)
