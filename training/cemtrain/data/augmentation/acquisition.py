"""The same breast, positioned, exposed and scaled another way. Outlines move with the pixels."""

import math

import torch
from torch import Tensor

from cemnode.imaging.breast import BASELINE_GREY
from cemnode.imaging.intensity import MEASURING_SIDE, fine_texture
from cemtrain.data.augmentation.fields import (
    add_to_recombined,
    breast_share,
    centred_coordinates,
    chance,
    either_way,
    enlarged,
    resample,
    smooth,
    uniform,
)
from cemtrain.data.augmentation.settings import Augmentation
from cemtrain.data.batch import Batch

# In pixels of a picture that is MEASURING_SIDE high.
NOISE_GRAIN = 0.55  # the blur that gives white noise the grain of the public images
NOISE_BAND = 2  # detail finer than this blur counts as noise


def reposition(batch: Batch, settings: Augmentation) -> Batch:
    """Flips, an affine map and a smooth deformation."""
    grey = batch.grey
    count, _, rows, columns = grey.shape
    x, y = centred_coordinates(grey)
    x = torch.where(chance(grey, 0.5 if settings.mirror else 0), -x, x)
    y = torch.where(chance(grey, 0.5), -y, y)
    angle = either_way(grey, math.radians(settings.rotation_degrees))
    x, y = angle.cos() * x - angle.sin() * y, angle.sin() * x + angle.cos() * y
    x = x * either_way(grey, settings.zoom).exp() + either_way(grey, settings.shift * columns)
    y = y * either_way(grey, settings.zoom).exp() + either_way(grey, settings.shift * rows)
    # Another compression of the same breast: tissue slides more, the further from the chest wall.
    knots = torch.randn(count, 2, 4, 3, device=grey.device) * settings.deformation * rows
    knots *= torch.linspace(0.3, 1, 3, device=grey.device)
    slide = enlarged(knots, grey)
    x = x + slide[:, :1]
    y = y + slide[:, 1:]
    return batch._replace(
        grey=resample(grey, x, y, "bicubic").clamp(0, 255),
        lesions=resample(batch.lesions, x, y, "nearest").byte(),
    )


def vary_detector(grey: Tensor, settings: Augmentation) -> Tensor:
    """Another sharpness, and a little more noise, in each channel."""
    planes = grey.flatten(0, 1)[:, None]
    change = either_way(planes, 0.7) * (planes - smooth(planes, 0.8))
    change += torch.randn_like(planes) * uniform(planes, 0, settings.noise)
    return (planes + change * breast_share(planes)).clamp(0, 255).reshape(grey.shape)


def vary_contrast(grey: Tensor, settings: Augmentation) -> Tensor:
    """Another contrast in each channel. The baseline stays near where serving puts it."""
    planes = grey.flatten(0, 1)[:, None]
    gain = either_way(planes, settings.contrast).exp()
    return _stretched(planes, gain, either_way(planes, 6)).reshape(grey.shape)


def vary_dose(batch: Batch, settings: Augmentation) -> Batch:
    """Give half of the images more or less noise in REC."""

    def exposed(some: Batch) -> Batch:
        factor = either_way(some.grey, settings.dose).exp()
        return some._replace(grey=scale_noise(some.grey, factor))

    return batch.change(chance(batch.grey, 0.5).flatten(), exposed) if settings.dose else batch


def scale_noise(grey: Tensor, factor: Tensor) -> Tensor:
    """Multiply the noise of each REC picture by its factor, taking all fine texture for noise.

    More noise is added independently. Less noise can only be imitated: the finest detail is
    scaled down, apart from edges.
    """
    recombined = grey[:, -1:]
    pixel = grey.shape[2] / MEASURING_SIDE
    texture = textures(grey)
    noise = smooth(torch.randn_like(recombined), NOISE_GRAIN * pixel)
    noise *= texture / _textures(noise, recombined > 0).clamp(min=1e-6)
    detail = recombined - smooth(recombined, NOISE_BAND * pixel)
    detail = detail.clamp(-15 * texture, 15 * texture)  # about three times the noise's spread
    added = (factor**2 - 1).clamp(min=0).sqrt() * noise
    removed = (1 - factor).clamp(min=0) * detail
    return add_to_recombined(grey, added - removed)


def textures(grey: Tensor) -> Tensor:
    """The fine texture of each REC picture, by the node's own measure."""
    return _textures(grey[:, -1:], grey[:, -1:] > 0)


def restore_texture(grey: Tensor, wanted: Tensor) -> Tensor:
    """Scale each REC picture until its texture is `wanted`, as the node would scale it."""
    now = textures(grey)
    gain = torch.where((now > 0) & (wanted > 0), wanted / now, 1)
    return torch.cat([grey[:, :-1], _stretched(grey[:, -1:], gain)], dim=1)


def _textures(planes: Tensor, inside: Tensor) -> Tensor:
    pairs = zip(
        planes[:, 0].contiguous().cpu().numpy(),
        inside[:, 0].contiguous().cpu().numpy(),
        strict=True,
    )
    return planes.new_tensor([fine_texture(*pair) for pair in pairs])[:, None, None, None]


def _stretched(planes: Tensor, gain: Tensor, shift: Tensor | float = 0) -> Tensor:
    """Stretched about the baseline. The air stays black, and the breast never turns black."""
    change = (planes - BASELINE_GREY) * (gain - 1) + shift
    changed = (planes + change * breast_share(planes)).clamp(max=255)
    return torch.maximum(changed, planes.clamp(max=1))
