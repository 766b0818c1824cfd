"""The imported data set: a folder of pictures and one `cases.json`."""

import hashlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from pydantic import TypeAdapter, ValidationError

from cemnode.imaging.frame import Picture
from cemnode.settings_file import Strict, describe
from cemtrain.errors import DataError

Pathology = Literal["malignant", "benign", "normal"]
LesionType = Literal["mass", "non-mass"]
Polygon = list[tuple[float, float]]


def consensus(readings: list[int]) -> int | None:
    """The most common reading, the higher on a tie."""
    counts = Counter(readings)
    return max(counts, key=lambda grade: (counts[grade], grade), default=None)


class Case(Strict):
    """One view of one breast. Outlines are in the pixels of its REC picture."""

    name: str
    patient: int
    side: Literal["L", "R"]
    view: Literal["CC", "MLO"]
    fold: int
    scanner: str
    pathology: Pathology
    biopsied: bool
    outlines: list[Polygon]
    lesion_type: LesionType | None = None
    bpe_readings: list[int]
    recombined: str
    low_energy: str | None

    @property
    def breast(self) -> tuple[int, str]:
        return self.patient, self.side

    @property
    def bpe_consensus(self) -> int | None:
        return consensus(self.bpe_readings)

    def mistagged(self) -> "Case":
        """This case with its LE picture in the place of REC."""
        return self.model_copy(update={"recombined": self.low_energy})


_CASES = TypeAdapter(list[Case])


@dataclass(frozen=True)
class Dataset:
    folder: Path
    cases: list[Case]

    @classmethod
    def load(cls, folder: Path) -> "Dataset":
        try:
            return cls(folder, _CASES.validate_json((folder / "cases.json").read_bytes()))
        except OSError as error:
            raise DataError(f"{folder} holds no data set; run `cemtrain import` first") from error
        except ValidationError as error:
            raise DataError(f"{folder / 'cases.json'}: {describe(error)[:300]}") from error

    def save(self) -> None:
        (self.folder / "cases.json").write_bytes(_CASES.dump_json(self.cases))

    def fold(self, number: int) -> list[Case]:
        if not (cases := [case for case in self.cases if case.fold == number]):
            known = ", ".join(map(str, sorted({case.fold for case in self.cases})))
            raise DataError(f"the data set has no fold {number}; its folds are {known}")
        return cases

    def digest(self) -> str:
        """Identifies the labels and the split, so that a run never resumes on other data."""
        return hashlib.sha256(_CASES.dump_json(self.cases)).hexdigest()

    def picture(self, file: str) -> Picture:
        return read_picture(self.folder / file)


def read_picture(path: Path) -> Picture:
    picture = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
    if picture is None:
        raise DataError(f"cannot read the picture {path}")
    return np.asarray(picture, np.uint8)
