"""Move real lesions into other breasts."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from cemtrain.data.augmentation.fields import (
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
from cemtrain.data.augmentation.settings import Augmentation
from cemtrain.data.batch import Batch
from cemtrain.data.samples import MAX_LESIONS

SITE_GRID = 8  # pixels between the places where a lesion may land
# The root of a pasted lesion's area, as a share of the picture's height. Larger ones are shrunk.
FOCUS_SIZES = (0.025, 0.07)
PERIPHERAL_SIZES = (0.04, 0.12)
MAX_SHRINKING = 3


def paste(batch: Batch, donors: Batch, chosen: Tensor, settings: Augmentation) -> Batch:
    """Give each chosen image its donor's lesions, which replace its own outlines and labels."""

    def pasted(hosts: Batch) -> Batch:
        given = donors.take(chosen)
        is_peripheral = chance(hosts.grey, settings.peripheral)
        size = torch.where(is_peripheral, uniform(hosts.grey, *PERIPHERAL_SIZES), 1)
        moved = _move_into(hosts, given, is_peripheral, size, settings.zoom)
        grey, lesions = _blend(hosts.grey, moved)
        return given._replace(grey=grey, lesions=lesions, votes=hosts.votes)

    return batch.change(chosen, pasted)


def paste_further_focus(
    batch: Batch, donors: Batch, chosen: Tensor, settings: Augmentation
) -> Batch:
    """Give each chosen image its donor's smallest lesion as well, at the size of a focus."""

    def pasted(hosts: Batch) -> Batch:
        given = donors.take(chosen)
        smallest = given.lesions == given.lesions.amax((2, 3), keepdim=True)
        given = given._replace(lesions=smallest.byte())
        is_peripheral = chance(hosts.grey, settings.peripheral)
        size = uniform(hosts.grey, *FOCUS_SIZES)
        moved = _move_into(hosts, given, is_peripheral, size, settings.zoom)
        grey, focus = _blend(hosts.grey, moved)
        number = (hosts.lesions.amax((2, 3), keepdim=True) + 1).clamp(max=MAX_LESIONS)
        lesions = torch.where(hosts.lesions > 0, hosts.lesions, focus * number)
        return hosts._replace(grey=grey, lesions=lesions)

    return batch.change(chosen, pasted)


def _blend(grey: Tensor, moved: Batch) -> tuple[Tensor, Tensor]:
    """The pictures with the moved lesions in them, and the outlines of what landed in the breast.

    Iodine adds up along a ray, so half of the lesions are added to the tissue. The others cover it.
    """
    tissue = breast_share(moved.grey[:, -1:])
    halo = smooth(moved.outlined, grey.shape[2] / 100)
    weight = (halo * uniform(halo, 1.2, 4)).clamp(max=1) * tissue * breast_share(grey[:, -1:])
    around = (halo > 0.02) * (1 - moved.outlined) * (tissue == 1)
    surroundings = weighted_mean(moved.grey, around)
    lesion = moved.grey - torch.where(chance(halo, 0.5), surroundings, grey)
    return (grey + weight * lesion).clamp(0, 255), moved.lesions * (weight > 0.1)


def _move_into(
    hosts: Batch, donors: Batch, is_peripheral: Tensor, size: Tensor, zoom: float
) -> Batch:
    """Turn each donor about its lesions' centre, shrink it to `size`, and put it in its host."""
    grey = hosts.grey
    x, y = centred_coordinates(grey)
    site = _draw_site(hosts, is_peripheral)
    across = x - weighted_mean(x, site)
    down = y - weighted_mean(y, site)
    down = torch.where(chance(grey, 0.5), -down, down)
    angle = either_way(grey, math.pi)
    own_size = donors.outlined.sum((2, 3), keepdim=True).sqrt() / grey.shape[2]
    scale = either_way(grey, zoom).exp() * (own_size / size).clamp(1, MAX_SHRINKING)
    x = (angle.cos() * across - angle.sin() * down) * scale + weighted_mean(x, donors.outlined)
    y = (angle.sin() * across + angle.cos() * down) * scale + weighted_mean(y, donors.outlined)
    return donors._replace(
        grey=resample(donors.grey, x, y, "bicubic"),
        lesions=resample(donors.lesions, x, y, "nearest").byte(),
    )


def _draw_site(hosts: Batch, is_peripheral: Tensor) -> Tensor:
    """1 on one cell of each breast, away from its own lesions.

    Half of the peripheral sites lie behind the nipple, and half anywhere under the skin.
    """
    coarse = F.avg_pool2d(hosts.grey, SITE_GRID)
    rows, columns = coarse.shape[2:]
    deep = depth(coarse, rows / 12) ** 4
    under_skin = (-(((depth(coarse, rows / 25) - 0.7) / 0.15) ** 2)).exp()
    forward = (20 * torch.linspace(-1, 0, columns, device=coarse.device)).exp()
    rim = under_skin * (under_skin > 0.1) * torch.where(chance(coarse, 0.5), forward, 1)
    occupied = smooth(F.avg_pool2d(hosts.outlined, SITE_GRID), rows / 20) > 0.03
    odds = torch.where(is_peripheral, rim, deep) * torch.where(occupied, 1e-6, 1)
    draws = odds / torch.empty_like(odds).exponential_()
    site = (draws == draws.amax((2, 3), keepdim=True)).float()
    return F.interpolate(site, hosts.grey.shape[2:])
