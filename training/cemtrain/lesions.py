"""Join outlines into lesions: one cancer is often drawn as several neighbouring outlines."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from cemnode.imaging.frame import Shape
from cemtrain.dataset import Case, Polygon

MERGE_GAP = 0.05  # of the picture's width and height


@dataclass(frozen=True)
class Lesion:
    outlines: list[Polygon]

    @property
    def box(self) -> NDArray[np.float64]:
        points = np.concatenate(self.outlines)
        return np.concatenate([points.min(axis=0), points.max(axis=0)])


def merge_outlines(outlines: list[Polygon], shape: Shape) -> list[Lesion]:
    """Merge, until stable, any two whose boxes are closer than the gap in both directions."""
    reach = MERGE_GAP * np.array(shape[::-1])
    lesions = [Lesion([outline]) for outline in outlines]
    while True:
        for (i, first), (j, second) in combinations(enumerate(lesions), 2):
            a, b = first.box, second.box
            if (np.maximum(a[:2], b[:2]) - np.minimum(a[2:], b[2:]) < reach).all():
                lesions[i] = Lesion(first.outlines + second.outlines)
                del lesions[j]
                break
        else:
            return lesions


def lesions_of(case: Case, shape: Shape) -> list[Lesion]:
    return [] if case.pathology == "normal" else merge_outlines(case.outlines, shape)


def lesion_boxes(case: Case, shape: Shape) -> NDArray[np.float64]:
    return np.reshape([lesion.box for lesion in lesions_of(case, shape)], (-1, 4))
