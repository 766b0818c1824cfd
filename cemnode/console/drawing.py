"""The task by which a worker draws a view for a study that has no heat maps."""

from pathlib import Path

import cv2
import numpy as np

from cemnode.analysis.results import Finding, Polygon, ViewResult
from cemnode.pipeline.tasks import WorkerState

SIDE = 1000
MARK_COLOUR = (66, 228, 240)  # yellow, as OpenCV orders colours


def marked_view(state: WorkerState, path: Path, view: ViewResult) -> bytes:
    """The REC image at `path` with the marks of `view`, as a PNG. Raises `UnusableImage`."""
    grey = state.read(path).displayed()
    scale = SIDE / max(grey.shape)
    rows, columns = (max(1, round(side * scale)) for side in grey.shape)
    small = cv2.resize(grey, (columns, rows), interpolation=cv2.INTER_AREA)
    picture = cv2.cvtColor(small, cv2.COLOR_GRAY2BGR)
    for mark in view.marks:
        polygons = [
            np.rint(np.multiply(each, scale)).astype(np.int32) for each in polygons_of(mark)
        ]
        cv2.polylines(picture, polygons, True, MARK_COLOUR, 2, cv2.LINE_AA)
        if mark.lesion:
            corner = round(mark.box[0] * scale), max(round(mark.box[1] * scale) - 8, 30)
            font = cv2.FONT_HERSHEY_SIMPLEX
            cv2.putText(picture, str(mark.lesion), corner, font, 1, MARK_COLOUR, 2, cv2.LINE_AA)
    return cv2.imencode(".png", picture)[1].tobytes()


def polygons_of(mark: Finding) -> tuple[Polygon, ...]:
    """A mark's outline, or its box if the detector draws none."""
    x0, y0, x1, y1 = mark.box
    return mark.outline or (((x0, y0), (x1, y0), (x1, y1), (x0, y1)),)
