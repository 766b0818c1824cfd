"""The breast crops that outlive an exam's DICOM files, and where they lay in those files."""

import hashlib

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict

from cemnode.analysis.boxes import Boxes
from cemnode.imaging.breast import BreastCrop
from cemnode.imaging.frame import Frame, Orientation, Picture, Shape
from cemnode.study.header import ImageKind
from cemnode.study.position import Position
from cemnode.study.roles import Role


class KeptView(BaseModel):
    """An analysed view. It is stored as JSON, so fields are only ever added.

    Each of its `roles` has a crop: an 8-bit PNG of `shape`, hung as usual, so that the chest wall
    of a right breast is on the right. Its greys are scaled as `Intensity.TEXTURE` says, whatever
    the image's window.
    """

    model_config = ConfigDict(frozen=True)

    label: str  # as in the result
    position: Position
    kinds: tuple[ImageKind, ...] = ()  # what makes it unusual
    recombined_uid: str
    low_energy_uid: str | None
    stored_shape: Shape
    frame: Frame  # the crop's place in the stored matrix
    spacing_mm: tuple[float, float] | None  # of the stored matrix
    orientation: tuple[str, ...] = ()  # Patient Orientation
    gantry_degrees: float | None = None
    shape: Shape
    digest: str  # names the view in `trained-on.txt`
    # By role, the grey that the image's own window showed for each grey of the crop.
    displayed: dict[Role, tuple[int, ...]]
    statistics: dict[str, float] = {}

    @property
    def side(self) -> str:
        """L or R."""
        return self.position.laterality

    @property
    def roles(self) -> list[Role]:
        """The images that have a crop: REC, and LE if one could be paired and read."""
        return list(self.displayed)

    @property
    def uids(self) -> dict[Role, str]:
        """By role, the images that its crops were cut from."""
        low_energy = {Role.LOW_ENERGY: self.low_energy_uid} if self.low_energy_uid else {}
        return {Role.RECOMBINED: self.recombined_uid} | low_energy

    @property
    def extent_mm(self) -> tuple[float, float] | None:
        """The crop's height and width, if the image stated its pixel spacing."""
        return self.frame.extent_mm(self.spacing_mm) if self.spacing_mm else None

    def without_low_energy(self) -> "KeptView":
        """The same view with its REC crop alone."""
        displayed = {Role.RECOMBINED: self.displayed[Role.RECOMBINED]}
        return self.model_copy(update={"low_energy_uid": None, "displayed": displayed})

    def points_to_crop(self, points: ArrayLike) -> np.ndarray:
        """x, y points of the stored matrix, such as an outline's, in the crop's pixels."""
        return self._hung.points_to_stored(self.frame.points_from_stored(points))

    def boxes_to_crop(self, boxes: ArrayLike) -> Boxes:
        """Boxes of the stored matrix in the crop's pixels."""
        return self._hung.boxes_to_stored(self.frame.boxes_from_stored(boxes))

    def boxes_from_crop(self, boxes: ArrayLike) -> Boxes:
        """Boxes in the crop's pixels, such as a reader's, in the stored matrix."""
        return self.frame.boxes_to_stored(self._hung.boxes_from_stored(boxes))

    @property
    def _hung(self) -> Frame:
        return Frame(0, 0, self.shape[1], self.shape[0], hanging(self.side))


def hanging(side: str) -> Orientation:
    """How a breast that is hung as usual differs from one with the chest wall on the left."""
    return Orientation(mirror=side == "R")


def hung(breast: BreastCrop, side: str) -> Picture:
    """The breast at full resolution, hung as usual."""
    return np.ascontiguousarray(hanging(side).undo(breast.frame.orientation.apply(breast.pixels)))


def picture_digest(picture: Picture) -> str:
    """What `trained-on.txt` lists for a REC image, from its `hung` breast as it is displayed."""
    return hashlib.sha256(picture.tobytes()).hexdigest()[:16]
