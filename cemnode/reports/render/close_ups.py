"""The surroundings of each lesion, cut from the images at their full resolution."""

import numpy as np

from cemnode.analysis.view import ViewAnalysis
from cemnode.imaging.frame import USUAL_SPACING_MM, Frame, Picture
from cemnode.imaging.raster import Raster
from cemnode.reports.marks import enclosing_box, marks_by_lesion

SIDE = 224  # pixels on a sheet
SMALLEST_FIELD_MM = 40
FIELD = 1.5  # times the longer side of the lesion's box


def frames_around_marks(view: ViewAnalysis) -> list[Frame]:
    """A square in millimetres around each lesion, by number, moved or trimmed to fit the image."""
    header = view.view.recombined
    spacing = np.array(header.spacing_mm or USUAL_SPACING_MM)[::-1]
    matrix = np.array(header.shape)[::-1]
    frames = []
    for marks in marks_by_lesion(view.result).values():
        start, end = np.reshape(enclosing_box(marks), (2, 2))
        field_mm = max(SMALLEST_FIELD_MM, FIELD * ((end - start) * spacing).max())
        size = np.rint(field_mm / spacing).clip(1, matrix)
        corner = np.rint((start + end - size) / 2).clip(0, matrix - size)
        left, top, width, height = map(int, (*corner, *size))
        frames.append(Frame(left, top, width, height, view.image.maps.frame.orientation))
    return frames


def cut(image: Raster, frame: Frame, spacing_mm: tuple[float, float] | None) -> Picture:
    """That part of the image under its own window, with the chest wall on the left."""
    extent = frame.extent_mm(spacing_mm or USUAL_SPACING_MM)
    rows, columns = (max(1, round(SIDE * side / max(extent))) for side in extent)
    return frame.resize(image.cropped(frame).displayed(), (rows, columns))
