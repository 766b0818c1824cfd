"""Random numbers and smooth fields, one per image of a batch."""

from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional as F

from cemnode.imaging.breast import BASELINE_GREY

USUAL_HEIGHT_MM = 235  # of a breast crop; the public images state no pixel size


def uniform(like: Tensor, low: float = 0, high: float = 1) -> Tensor:
    """One number from `low` to `high` for each image of `like`."""
    return low + (high - low) * torch.rand(len(like), 1, 1, 1, device=like.device)


def either_way(like: Tensor, limit: float) -> Tensor:
    """One number from `-limit` to `limit` for each image."""
    return uniform(like, -limit, limit)


def chance(like: Tensor, share: float) -> Tensor:
    """True for about `share` of the images."""
    return uniform(like) < share


def centred_coordinates(like: Tensor) -> tuple[Tensor, Tensor]:
    """x and y of each pixel, from the middle of the picture."""
    y, x = (torch.arange(side, device=like.device) - (side - 1) / 2 for side in like.shape[2:])
    return x[None, :], y[:, None]


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    """The mean over each picture."""
    total = weights.sum((2, 3), keepdim=True).clamp(min=1e-6)
    return (values * weights).sum((2, 3), keepdim=True) / total


def resample(pictures: Tensor, x: Tensor, y: Tensor, mode: str) -> Tensor:
    """Read `pictures` at centred coordinates; beyond the edge is black."""
    rows, columns = pictures.shape[2:]
    grid = torch.stack([x[:, 0] * 2 / columns, y[:, 0] * 2 / rows], dim=-1)
    return F.grid_sample(pictures.float(), grid, mode, align_corners=False)


def enlarged(knots: Tensor, like: Tensor) -> Tensor:
    """A few values spread over each picture by bicubic interpolation, one axis at a time."""
    down, across = (
        F.interpolate(torch.eye(few, device=like.device)[None, None], (side, few), mode="bicubic")
        for few, side in zip(knots.shape[2:], like.shape[2:], strict=True)
    )
    return down[0, 0] @ knots @ across[0, 0].T


def smooth(pictures: Tensor, sigma: float) -> Tensor:
    """A Gaussian blur. As two matrix products it is as quick at every width."""
    down, across = (_blur_matrix(side, sigma, pictures.device) for side in pictures.shape[2:])
    return down @ pictures @ across.T


@lru_cache(maxsize=64)
def _blur_matrix(length: int, sigma: float, device: torch.device) -> Tensor:
    places = torch.arange(length, device=device)
    exponents = -0.5 * ((places[:, None] - places) / sigma).square()
    # Exact zeros: processors are slow on the denormal numbers of the tails.
    return exponents.masked_fill(exponents < -12, -torch.inf).softmax(dim=1)


def texture(like: Tensor, sigma: float) -> Tensor:
    """Smooth noise of unit spread."""
    field = smooth(torch.randn_like(like[:, :1]), sigma)
    return (field - field.mean((2, 3), keepdim=True)) / field.std((2, 3), keepdim=True)


def breast_share(grey: Tensor) -> Tensor:
    """1 in the breast, fading with the skin line; a plain mask would leave a halo there."""
    return (grey / (BASELINE_GREY / 2)).clamp(0, 1)


def depth(grey: Tensor, sigma: float) -> Tensor:
    """0 at the skin, rising to 1 some 2 sigma inside. The chest wall is no edge."""
    margin = max(1, round(2 * sigma))
    inside = F.pad((grey[:, -1:] > 0).float(), (0, margin, margin, margin))
    return (2 * smooth(inside, sigma)[..., margin:-margin, :-margin] - 1).clamp(min=0)


def add_to_recombined(grey: Tensor, change: Tensor) -> Tensor:
    """Add `change` to the breast in the REC channel. Only the air is black afterwards."""
    recombined = grey[:, -1:]
    changed = (recombined + change * breast_share(recombined)).clamp(max=255)
    changed = torch.maximum(changed, recombined.clamp(max=1))
    return torch.cat([grey[:, :-1], changed], dim=1)
