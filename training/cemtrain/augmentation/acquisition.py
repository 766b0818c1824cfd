"""The same breast, positioned and displayed another way. Outlines move with the pixels."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from cemnode.imaging.breast import BASELINE_GREY
from cemtrain.augmentation.fields import (
    breast_share,
    centred_coordinates,
    chance,
    either_way,
    resample,
    smooth,
    uniform,
)
from cemtrain.batch import Batch
from cemtrain.recipe import Augmentation


def reposition(batch: Batch, settings: Augmentation) -> Batch:
    """Flips, an affine map and a smooth deformation."""
    grey = batch.grey
    count, _, rows, columns = grey.shape
    x, y = centred_coordinates(grey)
    x = torch.where(chance(grey, 0.5 * settings.mirror), -x, x)
    y = torch.where(chance(grey, 0.5), -y, y)
    angle = either_way(grey, math.radians(settings.rotation_degrees))
    x, y = angle.cos() * x - angle.sin() * y, angle.sin() * x + angle.cos() * y
    x = x * either_way(grey, settings.zoom).exp() + either_way(grey, settings.shift * columns)
    y = y * either_way(grey, settings.zoom).exp() + either_way(grey, settings.shift * rows)

    # Another compression of the same breast: tissue slides more, the further from the chest wall.
    knots = torch.randn(count, 2, 4, 3, device=grey.device) * settings.deformation * rows
    knots *= torch.linspace(0.3, 1, 3, device=grey.device)
    slide = F.interpolate(knots, (rows, columns), mode="bicubic")
    x, y = x + slide[:, :1], y + slide[:, 1:]
    return batch._replace(
        grey=resample(grey, x, y, "bicubic").clamp(0, 255),
        lesions=resample(batch.lesions, x, y, "nearest").byte(),
    )


def rewindow(grey: Tensor, settings: Augmentation) -> Tensor:
    """Another window width, sharpness and dose. The baseline stays near where serving puts it."""
    planes = grey.flatten(0, 1)[:, None]
    changed = planes + either_way(planes, 0.7) * (planes - smooth(planes, 0.8))
    changed = (changed - BASELINE_GREY) * either_way(planes, settings.contrast).exp()
    changed += BASELINE_GREY + either_way(planes, 6)
    changed += torch.randn_like(planes) * uniform(planes, 0, settings.noise)
    return (changed.clamp(0, 255) * breast_share(planes)).reshape(grey.shape)
