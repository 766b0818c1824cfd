"""Cases as the networks see them, cut out by the node's own preprocessing."""

from dataclasses import dataclass

import cv2
import numpy as np

from cemnode.imaging.breast import find_breast
from cemnode.imaging.frame import Picture, Shape
from cemnode.imaging.raster import Raster
from cemtrain.dataset import Case, Dataset
from cemtrain.lesions import merge_outlines


@dataclass(frozen=True)
class Sample:
    case: Case
    pixels: Picture
    lesions: Picture  # 0 outside the outlines, and n inside those of the n-th lesion


def prepare(dataset: Dataset, case: Case, shape: Shape) -> Sample:
    picture = dataset.picture(case.recombined)
    breast = find_breast(Raster.from_picture(picture))
    lesions = np.zeros(shape, np.uint8)
    outlines = [] if case.pathology == "normal" else case.outlines
    for number, lesion in enumerate(merge_outlines(outlines, picture.shape), 1):
        for outline in lesion.outlines:
            points = breast.frame.points_from_stored(outline) * shape[::-1] - 0.5
            cv2.fillPoly(lesions, [np.rint(points).astype(np.int32)], (number,))
    return Sample(case, breast.resized(shape), lesions)
