"""What outputs take from source headers, which may lack or garble it."""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from pydantic import BaseModel
from pydicom import Dataset
from pydicom.config import IGNORE
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import DataElement
from pydicom.uid import generate_uid

from cemnode.study.attributes import items, text
from cemnode.study.header import Header

# Type 2 attributes: present in every output, empty where the source has nothing valid.
REQUIRED_IDENTITY = (
    "PatientName",
    "PatientID",
    "PatientBirthDate",
    "PatientSex",
    "AccessionNumber",
    "StudyID",
    "StudyDate",
    "StudyTime",
    "ReferringPhysicianName",
)
OPTIONAL_IDENTITY = ("IssuerOfPatientID", "StudyDescription")
ISSUER_SEQUENCES = {
    "IssuerOfPatientIDQualifiersSequence": ("UniversalEntityID", "UniversalEntityIDType"),
    "IssuerOfAccessionNumberSequence": (
        "LocalNamespaceEntityID",
        "UniversalEntityID",
        "UniversalEntityIDType",
    ),
}


class Reference(NamedTuple):
    """Where in a study an object is."""

    series_uid: str
    sop_class_uid: str
    uid: str

    @classmethod
    def to(cls, image: Header) -> "Reference":
        """The reference to a source image."""
        return cls(series_of(image), image.sop_class_uid, image.uid)


class Subject(BaseModel):
    """Whom and which images a result was about, so that it can be withdrawn when they are gone.

    It is stored as JSON, so fields are only ever added.
    """

    attributes: dict[str, str | dict[str, str]] = {}  # by keyword; a dict is a sequence's one item
    images: tuple[Reference, ...] = ()

    @classmethod
    def of(cls, source: Dataset, images: Iterable[Reference]) -> "Subject":
        """Take the patient and study from the header `source`."""
        attributes: dict[str, str | dict[str, str]] = {}
        for element in (valid := patient_and_study(source)):
            if element.VR == "SQ":
                attributes[element.keyword] = {e.keyword: str(e.value) for e in element.value[0]}
            else:
                attributes[element.keyword] = text(valid, element.keyword)
        return cls(attributes=attributes, images=tuple(images))

    def as_dataset(self) -> Dataset:
        """The attributes as `patient_and_study` gave them."""
        return item(
            **{k: [item(**v)] if isinstance(v, dict) else v for k, v in self.attributes.items()}
        )


def patient_and_study(source: Dataset) -> Dataset:
    """The attributes of `source` that every output repeats, without values that are not valid."""
    copy = Dataset()
    for keyword in (*REQUIRED_IDENTITY, *OPTIONAL_IDENTITY):
        if (value := _valid(keyword, text(source, keyword))) or keyword in REQUIRED_IDENTITY:
            copy.update(item(**{keyword: value}))
    for sequence, keywords in ISSUER_SEQUENCES.items():
        for issuer in items(source, sequence)[:1]:
            if values := {k: text(issuer, k) for k in keywords if text(issuer, k)}:
                setattr(copy, sequence, [item(**values)])
    return copy


def stand_in(header: Header) -> Dataset:
    """What highdicom reads of a source image, without the patient: it rejects many real names."""
    rows, columns = header.shape
    return item(
        SOPClassUID=header.sop_class_uid,
        SOPInstanceUID=header.uid,
        StudyInstanceUID=header.study_uid,
        SeriesInstanceUID=series_of(header),
        Rows=rows,
        Columns=columns,
        SamplesPerPixel=1,
        **dict.fromkeys(REQUIRED_IDENTITY),
    )


def series_of(header: Header) -> str:
    """The Series Instance UID of an image, or a stable stand-in where it has none."""
    return header.series_uid or generate_uid(entropy_srcs=[header.uid])


def valid_orientation(header: Header) -> tuple[str, ...]:
    """The row and column directions of an image, or nothing if they are not valid."""
    directions = header.orientation
    is_valid = len(directions) == 2 and all(re.fullmatch("[APLRHF]{1,3}", d) for d in directions)
    return directions if is_valid else ()


def item(**values: object) -> Dataset:
    """A data set with these attributes, by keyword, which are not validated.

    Identifiers go back exactly as they came, valid or not, because the PACS matches on them.
    """
    dataset = Dataset()
    for keyword, value in values.items():
        dataset.add(DataElement(keyword, dictionary_VR(keyword), value, validation_mode=IGNORE))
    return dataset


def _valid(keyword: str, value: str) -> str:
    match dictionary_VR(keyword):
        case "DA":
            digits = re.sub(r"[-./]", "", value)
            try:
                return digits if len(digits) == 8 and datetime.strptime(digits, "%Y%m%d") else ""
            except ValueError:
                return ""
        case "TM":
            digits = value.replace(":", "")
            valid = re.fullmatch(r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\.\d{1,6})?)?)?", digits)
            return digits if valid else ""
        case "CS":
            return value.upper() if value.upper() in ("F", "M", "O") else ""
        case _:
            return value
