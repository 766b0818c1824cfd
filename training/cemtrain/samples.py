"""Cases as the networks see them, cut out by the node's own preprocessing."""

from dataclasses import dataclass

import cv2
import numpy as np

from cemnode.analysis.geometry import Pass
from cemnode.errors import UnusableImage
from cemnode.imaging.channels import planes_of
from cemnode.imaging.frame import Picture
from cemnode.study.roles import Role
from cemtrain.dataset import Case, Dataset
from cemtrain.errors import DataError
from cemtrain.lesions import lesions_of
from cemtrain.pictures import channels_of, read_pictures
from cemtrain.recipe import Recipe

MAX_LESIONS = 15  # per image; any more count as one


@dataclass(frozen=True)
class Sample:
    case: Case
    pixels: Picture  # by channel, row and column; REC is the last channel
    lesions: Picture  # 0 outside the outlines, and n inside those of the n-th lesion


def prepare(dataset: Dataset, case: Case, recipe: Recipe) -> Sample:
    recombined, low_energy = read_pictures(dataset, case, Role.LOW_ENERGY in recipe.channels)
    try:
        channels = channels_of(case, recombined, low_energy)
    except UnusableImage as error:
        raise DataError(f"the node would refuse {case.name}: {error}") from error
    breast = channels[Role.RECOMBINED]
    placement = recipe.input_geometry.place(breast, Pass())
    lesions = np.zeros(placement.shape, np.uint8)
    for number, lesion in enumerate(lesions_of(case, recombined.shape), 1):
        for outline in lesion.outlines:
            points = breast.frame.points_from_stored(outline) * placement.shape[::-1] - 0.5
            cv2.fillPoly(lesions, [np.rint(points).astype(np.int32)], (min(number, MAX_LESIONS),))
    pixels = planes_of(channels, recipe.channels, placement.shape)
    return Sample(case, placement.pad(pixels), placement.pad(lesions[None])[0])
