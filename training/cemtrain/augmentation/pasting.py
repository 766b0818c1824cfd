"""Move real lesions into other breasts."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from cemtrain.augmentation.fields import (
    breast_share,
    centred_coordinates,
    chance,
    depth,
    either_way,
    resample,
    smooth,
    uniform,
    weighted_mean,
)
from cemtrain.batch import Batch

SITE_GRID = 16  # pixels between the places where a lesion may land


def paste(batch: Batch, donors: Batch, chosen: Tensor, zoom: float) -> Batch:
    """Give each chosen image its donor's lesions, which replace its own outlines and kind.

    Iodine adds up along a ray, so half of the lesions are added to the tissue. The others cover it.
    """
    moved = _move_into(batch.grey, donors, zoom)
    rows, inside = batch.grey.shape[2], breast_share(batch.grey[:, -1:])
    tissue, halo = breast_share(moved.grey[:, -1:]), smooth(moved.outlined, rows / 100)
    weight = (halo * uniform(halo, 1.2, 4)).clamp(max=1) * tissue * inside * chosen

    around = (halo > 0.02) * (1 - moved.outlined) * (tissue == 1)
    surroundings = weighted_mean(moved.grey, around)
    lesion = moved.grey - torch.where(chance(halo, 0.5), surroundings, batch.grey)
    return batch._replace(
        grey=(batch.grey + weight * lesion).clamp(0, 255),
        lesions=torch.where(chosen, moved.lesions * (weight > 0.1), batch.lesions),
        kinds=torch.where(chosen.flatten(), donors.kinds, batch.kinds),
    )


def _move_into(grey: Tensor, donors: Batch, zoom: float) -> Batch:
    """Turn each donor about its lesions' centre, and put that well inside the other breast."""
    x, y = centred_coordinates(grey)
    room = F.avg_pool2d(depth(grey, grey.shape[2] / 12), SITE_GRID)
    draws = room**4 / torch.empty_like(room).exponential_()
    site = (draws == draws.amax((2, 3), keepdim=True)).float()
    site = F.interpolate(site, grey.shape[2:])
    across, down = x - weighted_mean(x, site), y - weighted_mean(y, site)
    down = torch.where(chance(grey, 0.5), -down, down)
    angle, scale = either_way(grey, math.pi), either_way(grey, zoom).exp()
    x = (angle.cos() * across - angle.sin() * down) * scale + weighted_mean(x, donors.outlined)
    y = (angle.sin() * across + angle.cos() * down) * scale + weighted_mean(y, donors.outlined)
    return donors._replace(
        grey=resample(donors.grey, x, y, "bicubic"),
        lesions=resample(donors.lesions, x, y, "nearest").byte(),
    )
