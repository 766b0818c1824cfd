"""The imported data set: a folder of pictures and one `cases.json`."""

import hashlib
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from PIL import Image
from pydantic import Field, TypeAdapter, ValidationError

from cemnode.imaging.frame import Frame, Orientation, Picture, Shape
from cemnode.settings_file import Strict, describe
from cemnode.study.header import ImageKind
from cemnode.study.roles import Role
from cemtrain.errors import DataError
from cemtrain.output_folder import OutputFolder

CASES_FILE = "cases.json"
DESCRIPTIVE_FIELDS = {"birads", "age", "density"}  # no run depends on them

Pathology = Literal["malignant", "benign", "normal"]
LesionType = Literal["mass", "non-mass"]
Density = Literal["A", "B", "C", "D"]
Polygon = list[tuple[float, float]]


class Descriptor(StrEnum):
    """What radiologists may state of a lesion, in the terms of the BI-RADS lexicon."""

    MASS = "mass"  # as against non-mass enhancement
    CIRCUMSCRIBED = "circumscribed"  # the margin of a mass
    SPICULATED = "spiculated"
    HETEROGENEOUS = "heterogeneous"  # or rim enhancement, as against homogeneous
    NO_ENHANCEMENT = "no_enhancement"


def _is_absent(value: object) -> bool:
    """Such fields are not written, so that the digests of data sets without them hold."""
    return not value


def _is_none(value: object) -> bool:
    return value is None


def is_box(outline: Polygon) -> bool:
    """Whether an outline is only an upright rectangle, which says nothing of a lesion's shape."""
    return len({x for x, _ in outline}) == len({y for _, y in outline}) == 2 and len(outline) == 4


def consensus(readings: list[int]) -> int | None:
    """The most common reading, the higher on a tie."""
    counts = Counter(readings)
    return max(counts, key=lambda grade: (counts[grade], grade), default=None)


class Cutout(Strict):
    """Says that a case's pictures are the node's own cut of a DICOM view, hung as usual."""

    study: int
    extent_mm: tuple[float, float] | None
    digest: str  # of the REC picture
    refusal: str = ""  # why the node does not assess the view; its picture is then blank
    kinds: tuple[ImageKind, ...] = Field(default=(), exclude_if=_is_absent)
    # The same pictures scaled without the window, which may have clipped or bent the others.
    window_free: dict[Role, str] = Field(default={}, exclude_if=_is_absent)


def whole_frame(picture: Picture, side: str) -> Frame:
    """The frame of a picture that is all crop, and hung as usual."""
    return Frame(0, 0, picture.shape[1], picture.shape[0], Orientation(mirror=side == "R"))


class Case(Strict):
    """One view of one breast.

    Outlines are in the pixels of its REC picture, each as it was given: a box as its four
    corners. `outlines` are the lesions that have the view's pathology.
    """

    name: str
    patient: int
    side: Literal["L", "R"]
    view: str
    fold: int
    scanner: str  # or site
    pathology: Pathology | None
    biopsied: bool
    outlines: list[Polygon]
    lesion_type: LesionType | None = None
    bpe_readings: list[int]
    recombined: str
    low_energy: str | None
    cutout: Cutout | None = Field(default=None, exclude_if=_is_absent)
    descriptors: dict[Descriptor, bool] = Field(default={}, exclude_if=_is_absent)
    bpe_readers: list[str] = Field(default=[], exclude_if=_is_absent)  # who gave each reading
    benign_outlines: list[Polygon] = Field(default=[], exclude_if=_is_absent)  # beside a cancer
    pseudonyms: tuple[str, ...] = Field(default=(), exclude_if=_is_absent)  # of the patient
    birads: int | None = Field(default=None, ge=0, le=6, exclude_if=_is_none)  # the highest given
    age: int | None = Field(default=None, exclude_if=_is_none)
    density: Density | None = Field(default=None, exclude_if=_is_none)

    @property
    def study(self) -> tuple[int, int]:
        """A key that the views of one study share."""
        return self.patient, self.cutout.study if self.cutout else 1

    @property
    def breast(self) -> tuple[object, str]:
        """A key that the views of one breast in one study share."""
        return self.study, self.side

    @property
    def is_refused(self) -> bool:
        """Whether the node refused the view when it was imported."""
        return bool(self.cutout and self.cutout.refusal)

    @property
    def is_located(self) -> bool:
        """False if the view has a lesion that nobody outlined."""
        return self.pathology == "normal" or bool(self.outlines)

    @property
    def kinds(self) -> tuple[ImageKind, ...]:
        """What makes the view unusual, such as an implant."""
        return self.cutout.kinds if self.cutout else ()

    @property
    def bpe_consensus(self) -> int | None:
        """The consensus of the BPE readings, if there are any."""
        return consensus(self.bpe_readings)

    @property
    def readings_by_reader(self) -> dict[str, int]:
        """Each reader's BPE grade. Where no names were stored, readers are numbered from 1."""
        numbers = [str(number) for number in range(1, len(self.bpe_readings) + 1)]
        return dict(zip(self.bpe_readers or numbers, self.bpe_readings, strict=True))

    def mistagged(self) -> "Case":
        """This case with its LE picture in the place of REC."""
        return self.model_copy(update={"recombined": self.low_energy, "cutout": None})


_CASES = TypeAdapter(list[Case])


@dataclass(frozen=True)
class CaseSet:
    """A data set: its folder, and the cases that `cases.json` lists."""

    folder: Path
    cases: list[Case]

    @classmethod
    def load(cls, folder: Path) -> "CaseSet":
        """Read the data set in `folder`. Raises `DataError`."""
        try:
            return cls(folder, _CASES.validate_json((folder / CASES_FILE).read_bytes()))
        except OSError as error:
            raise DataError(f"{folder} holds no data set; run `cemtrain import` first") from error
        except ValidationError as error:
            raise DataError(f"{folder / CASES_FILE}: {describe(error)[:300]}") from error

    @property
    def is_cut_out(self) -> bool:
        """Whether it is a site's own, and not CDD-CESM."""
        return any(case.cutout for case in self.cases)

    def save(self) -> None:
        """Write `cases.json`."""
        OutputFolder(self.folder).write({CASES_FILE: _CASES.dump_json(self.cases)})

    def fold(self, number: int) -> list[Case]:
        """The cases of one fold. Raises `DataError` if it has none."""
        if not (cases := [case for case in self.cases if case.fold == number]):
            known = ", ".join(map(str, sorted({case.fold for case in self.cases})))
            raise DataError(f"the data set has no fold {number}; its folds are {known}")
        return cases

    def digest(self) -> str:
        """Identifies the labels, the split and a site's pixels, for a run to check."""
        labels = _CASES.dump_json(self.cases, exclude={"__all__": DESCRIPTIVE_FIELDS})
        return hashlib.sha256(labels).hexdigest()

    def picture(self, file: str) -> Picture:
        """The picture in a file that a case names."""
        return read_picture(self.folder / file)

    def shape(self, case: Case) -> Shape:
        """The rows and columns of a case's REC picture, from the file's header alone."""
        try:
            with Image.open(self.folder / case.recombined) as picture:
                return picture.height, picture.width
        except OSError as error:
            raise DataError(f"cannot read the picture {self.folder / case.recombined}") from error


@contextmanager
def new_private_folder(out: Path) -> Iterator[Path]:
    """Make the folder of a site's data set, for its owner only, and yield its `images` folder.

    Raises `DataError` if `out` holds anything. If the block fails, the pictures are removed, so
    that the command can be repeated.
    """
    if out.exists() and any(out.iterdir()):
        raise DataError(f"{out} is not empty; runs depend on a data set, so write a new one")
    out.mkdir(parents=True, exist_ok=True, mode=0o700)
    out.chmod(0o700)
    (out / "images").mkdir(mode=0o700)
    try:
        yield out / "images"
    except BaseException:
        shutil.rmtree(out / "images")
        raise


def read_picture(path: Path) -> Picture:
    """An 8-bit greyscale picture. Raises `DataError`."""
    picture = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE | cv2.IMREAD_IGNORE_ORIENTATION)
    if picture is None:
        raise DataError(f"cannot read the picture {path}")
    return np.asarray(picture, np.uint8)
