"""The images of one view, cut to the same breast."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from cemnode.imaging.breast import BreastCrop, find_breast
from cemnode.imaging.frame import Orientation, Picture, Shape
from cemnode.imaging.plausibility import check_recombined
from cemnode.imaging.raster import Raster
from cemnode.study.roles import Role

Channels = Mapping[Role, BreastCrop]


def cut_channels(
    recombined: Raster,
    low_energy: Raster | None,
    stated: Orientation | None = None,
    spacing_mm: tuple[float, float] | None = None,
) -> Channels:
    """The networks' input channels. Raises `UnusableImage`."""
    breast = replace(find_breast(recombined, stated), spacing_mm=spacing_mm)
    check_recombined(breast)
    if low_energy is None:
        return {Role.RECOMBINED: breast}
    return {Role.RECOMBINED: breast, Role.LOW_ENERGY: breast.same_region(low_energy)}


def planes_of(channels: Channels, roles: Iterable[Role], shape: Shape) -> Picture:
    return np.stack([channels[role].resized(shape) for role in roles])
