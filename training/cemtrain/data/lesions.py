"""Join outlines into lesions: one cancer is often drawn as several neighbouring outlines."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations

import cv2
import numpy as np
from numpy.typing import NDArray

from cemnode.analysis.boxes import Boxes, areas
from cemnode.imaging.frame import Shape
from cemtrain.data.dataset import Case, Polygon

MERGE_GAP = 0.05  # of the picture's width and height


@dataclass(frozen=True)
class OutlinedLesion:
    """The outlines that show one lesion in one picture."""

    outlines: list[Polygon]

    @property
    def box(self) -> Boxes:
        """The box around all its outlines."""
        points = np.concatenate(self.outlines)
        return np.concatenate([points.min(axis=0), points.max(axis=0)])


def merge_outlines(outlines: list[Polygon], shape: Shape) -> list[OutlinedLesion]:
    """Merge, until stable, any two whose boxes are closer than the gap in both directions.

    The lesion with the largest box comes first.
    """
    reach = MERGE_GAP * np.array(shape[::-1])
    lesions = [OutlinedLesion([outline]) for outline in outlines]
    while True:
        for (i, first), (j, second) in combinations(enumerate(lesions), 2):
            gaps = np.maximum(first.box[:2], second.box[:2])
            gaps = gaps - np.minimum(first.box[2:], second.box[2:])
            if (gaps < reach).all():
                lesions[i] = OutlinedLesion(first.outlines + second.outlines)
                del lesions[j]
                break
        else:
            return sorted(lesions, key=lambda lesion: -areas(lesion.box))


def lesions_of(case: Case, shape: Shape) -> list[OutlinedLesion]:
    """The lesions in a case's picture of this shape, the one with the largest box first."""
    return [] if case.pathology == "normal" else merge_outlines(case.outlines, shape)


def lesion_boxes(case: Case, shape: Shape) -> Boxes:
    """The box of each of `lesions_of`."""
    return np.reshape([lesion.box for lesion in lesions_of(case, shape)], (-1, 4))


def filled(polygons: Iterable[NDArray[np.float64]], shape: Shape) -> NDArray[np.bool_]:
    """The pixels inside any of the polygons, whose x and y run from 0 to 1 over `shape`."""
    mask = np.zeros(shape, np.uint8)
    for polygon in polygons:
        cv2.fillPoly(mask, [np.rint(polygon * shape[::-1] - 0.5).astype(np.int32)], (1,))
    return mask > 0
