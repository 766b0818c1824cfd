"""The models' maps as arrays that lie over the stored image, for the Python interface."""

from dataclasses import dataclass

import cv2
import numpy as np

from cemnode.analysis.results import StudyResult, ViewResult
from cemnode.analysis.runtime import Array
from cemnode.analysis.view import ViewAnalysis
from cemnode.imaging.frame import Picture


@dataclass(frozen=True, eq=False)
class ViewMaps:
    """One view's arrays. They share their rows and columns, lie as stored, and span `box`."""

    result: ViewResult
    box: tuple[int, int, int, int]  # the breast's x0, y0, x1, y1 in the stored REC matrix
    picture: Picture  # the REC image in grey
    malignant: Array  # from 0 to 1
    benign: Array  # likewise
    bpe: Array  # by row, column and grade: Grad-CAM before its cut-off at zero

    @classmethod
    def of(cls, view: ViewAnalysis) -> "ViewMaps":
        """The maps of an analysed view, at the size of its picture."""
        maps = view.image.maps
        frame = maps.frame

        def as_stored(plane: Array) -> Array:
            resized = np.asarray(cv2.resize(plane, maps.picture.shape[::-1]), np.float32)
            return np.ascontiguousarray(frame.orientation.undo(resized))

        return cls(
            view.result,
            (frame.left, frame.top, frame.left + frame.width, frame.top + frame.height),
            np.ascontiguousarray(frame.orientation.undo(maps.picture)),
            as_stored(view.malignant_heat),
            as_stored(view.benign_heat),
            np.dstack([as_stored(plane) for plane in np.moveaxis(maps.bpe, -1, 0)]),
        )


@dataclass(frozen=True)
class StudyMaps:
    """A study's result, and the maps of the views that were analysed."""

    result: StudyResult
    views: list[ViewMaps]
