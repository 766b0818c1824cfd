"""A case's picture as the DICOM image that some unit, window, dose and pixel size would give."""

import tempfile
import threading
import zlib
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from pydicom import Dataset

from cemnode.imaging.breast import BACKGROUND_TOLERANCE
from cemnode.imaging.channels import Channels
from cemnode.imaging.decode import read_raster
from cemnode.imaging.frame import Picture, Shape
from cemnode.phantom.mammogram import Exposure, mammogram
from cemnode.phantom.study import write_study
from cemnode.study.roles import Role
from cemtrain.data.augmentation.acquisition import scale_noise
from cemtrain.data.dataset import Case
from cemtrain.data.pictures import ORIGINAL_SPACING_MM, extent_of

_SEEDING = threading.Lock()  # torch's random numbers belong to the whole process


@dataclass(frozen=True)
class Condition:
    """How an image is acquired and displayed. The window changes the header, and no pixel."""

    window_shift: float = 0  # as a share of its width
    window_width: float = 1
    noise: float = 1  # times the picture's own
    detector: Shape = (2850, 2394)  # grows where the breast would not fit
    spacing_mm: float = ORIGINAL_SPACING_MM

    def images(self, case: Case, recombined: Picture, low_energy: Picture | None) -> list[Dataset]:
        """The REC image, and then the LE image if there is such a picture."""
        pictures = {Role.RECOMBINED: self._exposed(case, recombined), Role.LOW_ENERGY: low_energy}
        return [self._image(case, p, role) for role, p in pictures.items() if p is not None]

    def channels(self, case: Case, recombined: Picture, low_energy: Picture | None) -> Channels:
        """What the node cuts out of the files of `images`. Raises `UnusableImage`."""
        with tempfile.TemporaryDirectory() as scratch:
            files = write_study(self.images(case, recombined, low_energy), Path(scratch))
            raster, *low = map(read_raster, files)
        spacing = (self.spacing_mm, self.spacing_mm)
        return Channels.cut(raster, next(iter(low), None), spacing_mm=spacing)

    def points_to_picture(
        self, points: NDArray[np.float64], case: Case, shape: Shape
    ) -> NDArray[np.float64]:
        """x, y points from the DICOM image's matrix to that of the picture."""
        enlarged, _, corner = self._layout(case, shape)
        return (points - corner[::-1]) / np.divide(enlarged, shape)[::-1]

    def _exposed(self, case: Case, picture: Picture) -> Picture:
        if self.noise == 1:
            return picture
        tissue = picture > BACKGROUND_TOLERANCE
        grey = torch.from_numpy(picture * tissue).float()[None, None]
        with _SEEDING:
            torch.manual_seed(zlib.crc32(case.name.encode()))
            changed = scale_noise(grey, torch.tensor(self.noise))[0, 0]
        return np.where(tissue, changed.round().byte().numpy(), picture)

    def _image(self, case: Case, picture: Picture, role: Role) -> Dataset:
        (rows, columns), whole, (top, left) = self._layout(case, picture.shape)
        canvas = np.zeros(whole, np.uint8)
        canvas[top : top + rows, left : left + columns] = cv2.resize(picture, (columns, rows))
        spacing = (self.spacing_mm, self.spacing_mm)
        view = "MLO" if case.view == "MLO" else "CC"  # the phantom knows no others
        exposure = Exposure(f"P{case.patient}", case.side, view, spacing_mm=spacing, name=case.name)
        image = mammogram(canvas, role, exposure)
        image.WindowCenter += self.window_shift * image.WindowWidth
        image.WindowWidth *= self.window_width
        return image

    def _layout(self, case: Case, shape: Shape) -> tuple[Shape, Shape, Shape]:
        """The breast's size, the detector's size, and the breast's top left corner."""
        extent = extent_of(case, shape) or np.multiply(shape, ORIGINAL_SPACING_MM)
        rows, columns = (round(side / self.spacing_mm) for side in extent)
        whole = max(self.detector[0], rows), max(self.detector[1], columns)
        corner = (whole[0] - rows) // 2, 0 if case.side == "L" else whole[1] - columns
        return (rows, columns), whole, corner


USUAL = Condition()
# These should change neither a mark nor a grade. The widths span those of real GE windows.
DISPLAY_AND_DOSE = {
    "Window 0.55 times as wide": Condition(window_width=0.55),
    "Window 1.45 times as wide": Condition(window_width=1.45),
    "Half the noise": Condition(noise=0.5),
    "Double the noise": Condition(noise=2),
}
STRESSES = DISPLAY_AND_DOSE | {
    "Window 25% darker": Condition(window_shift=0.25),
    "Window 25% brighter": Condition(window_shift=-0.25),
    "Detector no larger than the breast": Condition(detector=(0, 0)),
    "Detector of twice the area": Condition(detector=(4030, 3386)),
    "Pixel spacing 0.07 mm": Condition(detector=(4096, 3328), spacing_mm=0.07),
}
