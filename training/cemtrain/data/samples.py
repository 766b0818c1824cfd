"""Cases as the networks see them, cut out by the node's own preprocessing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from cemnode.analysis.geometry import Geometry, GeometryKind, Pass
from cemnode.analysis.manifest import InputChannels
from cemnode.errors import UnusableImage
from cemnode.imaging.frame import Picture, Shape
from cemnode.imaging.intensity import Intensity
from cemnode.settings_file import Strict
from cemnode.study.roles import Role
from cemtrain.data.dataset import Case, CaseSet, Polygon, is_box
from cemtrain.data.drawings.shapes import ellipse
from cemtrain.data.lesions import filled, lesions_of
from cemtrain.data.pictures import read_channels
from cemtrain.errors import DataError

MIN_IOU = 0.1  # from which a box finds a lesion
MAX_LESIONS = 15  # per image; any more count as one

Side = Annotated[int, Field(ge=64, le=4096)]


class NetworkInput(Strict):
    """The keys of a recipe that say which cases a network takes, and in what form."""

    channels: InputChannels = (Role.RECOMBINED,)
    paired_only: bool = False  # only cases with an LE picture, to compare fairly with LE+REC
    shape: tuple[Side, Side]  # rows, columns
    geometry: GeometryKind = "breast_crop"
    intensity: Intensity = Intensity.TEXTURE

    @property
    def input_geometry(self) -> Geometry:
        """The geometry as a manifest states it."""
        return Geometry(kind=self.geometry, rows=self.shape[0], columns=self.shape[1])

    @property
    def needs_low_energy(self) -> bool:
        """Whether LE is one of the channels."""
        return Role.LOW_ENERGY in self.channels

    def takes(self, case: Case) -> bool:
        """Whether the case has what the network needs."""
        return case.low_energy is not None or not (self.paired_only or self.needs_low_energy)


@dataclass(frozen=True)
class Sample:
    """One case at the network's size."""

    case: Case
    pixels: Picture  # by channel, row and column; REC is the last channel
    lesions: Picture  # 0 outside the outlines, and n inside those of the n-th largest lesion

    @property
    def is_located(self) -> bool:
        """False if it has a lesion that `lesions` does not show."""
        return self.case.is_located or bool(self.lesions.any())


def prepare(dataset: CaseSet, case: Case, wanted: NetworkInput) -> Sample:
    """Raises `DataError` for a case that the node would refuse."""
    try:
        channels, shape = read_channels(dataset, case, wanted.needs_low_energy)
        placement = wanted.input_geometry.place(channels.recombined, Pass())
        pixels = channels.planes(wanted.channels, wanted.intensity, placement.shape)
    except UnusableImage as error:
        raise DataError(f"the node would refuse {case.name}: {error}") from error
    in_crop = channels.recombined.frame.points_from_stored
    polygons = [[in_crop(_rounded(o)) for o in each.outlines] for each in lesions_of(case, shape)]
    lesions = numbered(polygons, placement.shape)
    return Sample(case, placement.pad(pixels), placement.pad(lesions[None])[0])


def numbered(lesions: Sequence[Sequence[NDArray[np.float64]]], shape: Shape) -> Picture:
    """A sample's `lesions`, from the polygons of each, whose x and y run from 0 to 1."""
    numbers = np.zeros(shape, np.uint8)
    for number, polygons in enumerate(lesions, 1):
        numbers[filled(polygons, shape)] = min(number, MAX_LESIONS)
    return numbers


def _rounded(outline: Polygon) -> Polygon:
    """A box as the ellipse inside it, which has the same extent and does not teach corners."""
    if not is_box(outline):
        return outline
    return ellipse(np.mean(outline, axis=0), np.diag(np.ptp(outline, axis=0) / 2))
