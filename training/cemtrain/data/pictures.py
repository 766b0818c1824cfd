"""A case's pictures in one matrix, as DICOM has them."""

from contextlib import suppress
from dataclasses import replace

import cv2
import numpy as np

from cemnode.errors import UnusableImage
from cemnode.imaging.breast import BACKGROUND_TOLERANCE, BreastCrop
from cemnode.imaging.channels import Channels
from cemnode.imaging.frame import Picture, Shape
from cemnode.imaging.intensity import Intensity
from cemnode.imaging.raster import Raster
from cemnode.study.roles import Role
from cemtrain.data.dataset import Case, CaseSet, whole_frame

ALIGNMENT_SIDE = 256
USUAL_CROP_SHAPE = (2350, 1310)  # the mean of CDD-CESM's originals
ORIGINAL_SPACING_MM = 0.1  # roughly; the pictures do not state it


def read_pictures(
    dataset: CaseSet, case: Case, with_low_energy: bool
) -> tuple[Picture, Picture | None]:
    """The REC picture, and the LE picture in the same matrix if it is asked for and present."""
    recombined = dataset.picture(case.recombined)
    if not (with_low_energy and case.low_energy):
        return recombined, None
    low_energy = dataset.picture(case.low_energy)
    return recombined, low_energy if case.cutout else align(low_energy, recombined)


def read_channels(dataset: CaseSet, case: Case, with_low_energy: bool) -> tuple[Channels, Shape]:
    """The case as the node would cut it out, and its picture's shape. Raises `UnusableImage`."""
    recombined, low_energy = read_pictures(dataset, case, with_low_energy)
    channels = channels_of(case, recombined, low_energy)
    # These were scaled before they were rounded, as in the node. Scaling again would shift them.
    for role, file in case.cutout.window_free.items() if case.cutout else ():
        if role is Role.RECOMBINED or channels.low_energy:
            scaled = replace(channels.recombined, pixels=dataset.picture(file))
            channels.ready[role, Intensity.TEXTURE] = scaled
    return channels, recombined.shape


def channels_of(case: Case, recombined: Picture, low_energy: Picture | None) -> Channels:
    """These pictures of a case as the node would cut them out. Raises `UnusableImage`."""
    spacing = spacing_of(case, recombined.shape)
    if not case.cutout:
        low = None if low_energy is None else Raster.from_picture(low_energy)
        return Channels.cut(Raster.from_picture(recombined), low, spacing_mm=spacing)
    if case.cutout.refusal:
        raise UnusableImage(case.cutout.refusal)
    breast = BreastCrop(recombined, whole_frame(recombined, case.side), spacing)
    return Channels(breast, None if low_energy is None else replace(breast, pixels=low_energy))


def extent_of(case: Case, shape: Shape) -> tuple[float, float] | None:
    """The picture's height and width in mm. A square public one is taken to be of usual size."""
    if case.cutout:
        return case.cutout.extent_mm
    rows, columns = USUAL_CROP_SHAPE if shape[0] == shape[1] else shape
    return rows * ORIGINAL_SPACING_MM, columns * ORIGINAL_SPACING_MM


def spacing_of(case: Case, shape: Shape) -> tuple[float, float] | None:
    """The mm between the picture's rows and between its columns, if known."""
    extent = extent_of(case, shape)
    return extent and (extent[0] / shape[0], extent[1] / shape[1])


def align(picture: Picture, reference: Picture) -> Picture:
    """Bring one breast's outline onto the other's: CDD-CESM cropped LE and REC separately."""

    def outline(of: Picture) -> np.ndarray:
        inside = (of > BACKGROUND_TOLERANCE).astype(np.float32)
        small = cv2.resize(inside, (ALIGNMENT_SIDE,) * 2, interpolation=cv2.INTER_AREA)
        closed = cv2.morphologyEx(small, cv2.MORPH_CLOSE, np.ones((9, 9), np.uint8))
        return cv2.GaussianBlur(closed, (0, 0), 3)

    warp = np.eye(2, 3, dtype=np.float32)
    # Both are tight crops, so where the search does not converge, corner to corner is close.
    with suppress(cv2.error):
        found = cv2.findTransformECC(
            outline(reference), outline(picture), warp.copy(), cv2.MOTION_AFFINE
        )[1]
        if np.abs(found[:, :2] - warp[:, :2]).max() < 0.1:
            warp = np.asarray(found, np.float32)
    rows, columns = reference.shape
    enlarge = np.diag([columns / ALIGNMENT_SIDE, rows / ALIGNMENT_SIDE, 1])
    full = enlarge[:2, :2] @ warp @ np.linalg.inv(enlarge)
    stretched = cv2.resize(picture, (columns, rows))
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    aligned = cv2.warpAffine(
        stretched, full, (columns, rows), flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    return np.asarray(aligned, np.uint8)
