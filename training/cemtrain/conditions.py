"""A case's picture as the DICOM image that some unit, window and pixel size would give."""

from dataclasses import dataclass

import cv2
import numpy as np
from pydicom import Dataset as DicomDataset

from cemnode.analysis.boxes import Boxes
from cemnode.imaging.frame import Picture, Shape
from cemnode.phantom.mammogram import Exposure, mammogram
from cemnode.study.roles import Role
from cemtrain.dataset import Case
from cemtrain.pictures import ORIGINAL_SPACING_MM, extent_of


@dataclass(frozen=True)
class Condition:
    window_shift: float = 0  # as a share of its width
    window_width: float = 1
    detector: Shape = (2850, 2394)  # grows where the breast would not fit
    spacing_mm: float = ORIGINAL_SPACING_MM

    def images(
        self, case: Case, recombined: Picture, low_energy: Picture | None
    ) -> list[DicomDataset]:
        """REC first."""
        pictures = {Role.RECOMBINED: recombined, Role.LOW_ENERGY: low_energy}
        return [self._image(case, p, role) for role, p in pictures.items() if p is not None]

    def _image(self, case: Case, picture: Picture, role: Role) -> DicomDataset:
        (rows, columns), whole, (top, left) = self._layout(case, picture.shape)
        canvas = np.zeros(whole, np.uint8)
        canvas[top : top + rows, left : left + columns] = cv2.resize(picture, (columns, rows))
        spacing = self.spacing_mm, self.spacing_mm
        exposure = Exposure(
            f"P{case.patient}", case.side, case.view, spacing_mm=spacing, name=case.name
        )
        image = mammogram(canvas, role, exposure)
        image.WindowCenter += self.window_shift * image.WindowWidth
        image.WindowWidth *= self.window_width
        return image

    def boxes_to_picture(self, boxes: Boxes, case: Case, shape: Shape) -> Boxes:
        enlarged, _, corner = self._layout(case, shape)
        scale = np.divide(enlarged, shape)[::-1]
        return ((np.reshape(boxes, (-1, 2, 2)) - corner[::-1]) / scale).reshape(-1, 4)

    def _layout(self, case: Case, shape: Shape) -> tuple[Shape, Shape, Shape]:
        """The breast's size, the detector's size, and the breast's top left corner."""
        extent = extent_of(case, shape) or np.multiply(shape, ORIGINAL_SPACING_MM)
        rows, columns = (round(side / self.spacing_mm) for side in extent)
        whole = max(self.detector[0], rows), max(self.detector[1], columns)
        corner = (whole[0] - rows) // 2, 0 if case.side == "L" else whole[1] - columns
        return (rows, columns), whole, corner


USUAL = Condition()
STRESSES = {
    "Window 25% darker": Condition(window_shift=0.25),
    "Window 25% brighter": Condition(window_shift=-0.25),
    "Window 25% wider": Condition(window_width=1.25),
    "Window 25% narrower": Condition(window_width=0.75),
    "Detector no larger than the breast": Condition(detector=(0, 0)),
    "Detector of twice the area": Condition(detector=(4030, 3386)),
    "Pixel spacing 0.07 mm": Condition(detector=(4096, 3328), spacing_mm=0.07),
}
