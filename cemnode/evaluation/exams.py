"""What an evaluation keeps of each exam, as plain records.

They are named tuples, since figures are computed from tens of thousands at once.
"""

import re
from collections.abc import Mapping
from datetime import date
from enum import StrEnum
from types import MappingProxyType
from typing import NamedTuple

from cemnode.analysis.results import Box, StudyResult
from cemnode.study.reasons import ReasonCode

SIDES = ("R", "L")
BIRADS = ("0", "1", "2", "3", "4", "4A", "4B", "4C", "5", "6")

_EMPTY: Mapping = MappingProxyType({})


def day_of(dicom_date: str) -> date | None:
    """A DICOM date, which older devices write with separators. None if it is not valid."""
    try:
        return date.fromisoformat(re.sub(r"[-./]", "", dicom_date))
    except ValueError:
        return None


class ExamState(StrEnum):
    """The status of an exam's result, or why that result does not count."""

    COMPLETE = "complete"
    PARTIAL = "partial"
    SKIPPED = "skipped"
    FAILED = "failed"
    WITHDRAWN = "withdrawn"
    PENDING = "pending"  # a correction or a dispute of its study is not settled yet


class Pathology(StrEnum):
    """What a breast proved to have. A high-risk lesion counts as benign."""

    NORMAL = "normal"
    BENIGN = "benign"
    MALIGNANT = "malignant"


class KeptModel(NamedTuple):
    """A bundle that scored some exams. It is known even after its folder is gone."""

    digest: str  # of its manifest, which has the checksums of the weights
    name: str
    version: str
    threshold: float | None = None  # of a detector
    trained_on: frozenset[str] | None = None  # the lines of `trained-on.txt`, if it has one

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


class Breast(NamedTuple):
    """What the models made of one assessed breast."""

    score: float
    marks: int  # the breast is called positive if it has any
    bpe: int  # an index into `BPE_LEVELS`
    mean_bpe: float  # the expected grade

    @classmethod
    def all_of(cls, result: StudyResult) -> dict[str, "Breast"]:
        """The assessed breasts of `result`, by side."""
        return {
            side: cls(
                breast.score,
                sum(len(view.marks) for view in result.views_of(side)),
                breast.bpe.grade,
                breast.bpe.mean_grade,
            )
            for side, breast in result.breasts.items()
        }


class RefusedView(NamedTuple):
    """A CEM view that came and was not assessed."""

    side: str  # empty if it is not known
    code: ReasonCode | None


class Grade(NamedTuple):
    """A reader's opinion of one breast, given before the node's result was shown."""

    bpe: int  # an index into `BPE_LEVELS`
    birads: str  # one of `BIRADS`


class Region(NamedTuple):
    """A box in the stored matrix of a view's REC image."""

    view: str  # its label
    side: str
    box: Box


class Verdict(NamedTuple):
    """A reader's judgement of one of the node's lesions, with the marks that were shown."""

    lesion: int  # its number in the result that was shown
    side: str
    is_accepted: bool
    marks: tuple[Region, ...] = ()


class Review(NamedTuple):
    """One reader's opinion of an exam's present images."""

    reader: str
    grades: Mapping[str, Grade]  # by side
    # False if the reader had seen a result of this exam before.
    is_blind: bool = True
    # Whether the reader has judged the exam's present lesions. If other models have replaced the
    # lesions since, it is false again, and `verdicts` and `missed` still label the images.
    is_finished: bool = False
    verdicts: tuple[Verdict, ...] = ()
    missed: tuple[Region, ...] = ()  # lesions that the reader drew
    version: int = 0  # of the result that was shown
    graded_at: float = 0


class Shadow(NamedTuple):
    """What one pair of shadow bundles made of an exam's crops."""

    detector: KeptModel
    classifier: KeptModel
    breasts: Mapping[str, Breast]  # by side; one that it could not assess is absent
    bpe: int | None = None


class Exam(NamedTuple):
    """A study with CEM images, whether or not it could be analysed.

    A side that is absent from `breasts` was not assessed, and one that is absent from `outcomes`
    has no known outcome. Neither means that the breast is healthy.
    """

    study_uid: str
    patient_id: str
    day: date  # the Study Date, or without one the day on which it was kept
    state: ExamState = ExamState.COMPLETE
    breasts: Mapping[str, Breast] = _EMPTY
    bpe: int | None = None  # of the whole exam
    detector: KeptModel | None = None
    classifier: KeptModel | None = None
    scanner: str = ""  # maker, model, and serial number or station name
    software: str = ""  # of the scanner
    age: int | None = None  # in years
    issuer: str = ""  # of the Patient ID
    accession: str = ""
    version: int = 0  # under which its result was issued; 0 if it was analysed to be kept only
    kept_at: float = 0
    refused: tuple[RefusedView, ...] = ()
    # These two are empty until its crops are made.
    digests: tuple[str, ...] = ()  # what `trained-on.txt` lists if a model learned from each view
    statistics: Mapping[str, float] = _EMPTY  # of its REC images together, for drift
    outcomes: Mapping[str, Pathology] = _EMPTY  # by side
    reviews: tuple[Review, ...] = ()
    shadows: Mapping[str, Shadow] = _EMPTY  # by the shadow's name
