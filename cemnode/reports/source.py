"""A sound copy of a source header, since real ones lack or garble what outputs must have."""

import re
from datetime import datetime

from pydicom import Dataset
from pydicom.config import IGNORE
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import DataElement
from pydicom.uid import generate_uid
from pydicom.valuerep import DSfloat

from cemnode.imaging.window import first_window, is_inverted
from cemnode.study.attributes import items, number, text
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
_PIXEL_DESCRIPTION = ("Rows", "Columns", "BitsStored", "PixelRepresentation")


def repair(source: Dataset, header: Header) -> Dataset:
    copy = Dataset()
    put(copy, "SOPClassUID", header.sop_class_uid)
    put(copy, "SOPInstanceUID", header.uid)
    put(copy, "StudyInstanceUID", header.study_uid)
    put(copy, "SeriesInstanceUID", series_of(header))
    copy.Modality = "MG"

    for keyword in (*REQUIRED_IDENTITY, *OPTIONAL_IDENTITY):
        if (value := _valid(keyword, text(source, keyword))) or keyword in REQUIRED_IDENTITY:
            put(copy, keyword, value)
    for sequence, keywords in ISSUER_SEQUENCES.items():
        for issuer in items(source, sequence)[:1]:
            if values := {k: text(issuer, k) for k in keywords if text(issuer, k)}:
                setattr(copy, sequence, [item(**values)])

    for keyword in _PIXEL_DESCRIPTION:
        setattr(copy, keyword, int(number(source, keyword) or 0))
    _copy_display(source, copy)
    if header.spacing_mm:
        copy.PixelSpacing = [decimal(value) for value in header.spacing_mm]
    if directions := valid_orientation(header):
        copy.PatientOrientation = list(directions)
    if header.position.laterality:
        copy.ImageLaterality = header.position.laterality
    return copy


def series_of(header: Header) -> str:
    """The Series Instance UID of an image, or a stable stand-in where it has none."""
    return header.series_uid or generate_uid(entropy_srcs=[header.uid])


def valid_orientation(header: Header) -> tuple[str, ...]:
    """The row and column directions of an image, or nothing if they are not valid."""
    directions = header.orientation
    is_valid = len(directions) == 2 and all(re.fullmatch("[APLRHF]{1,3}", d) for d in directions)
    return directions if is_valid else ()


def _copy_display(source: Dataset, copy: Dataset) -> None:
    """What a presentation state needs to show the image as the node read it."""
    inverse = is_inverted(source)
    copy.PhotometricInterpretation = "MONOCHROME1" if inverse else "MONOCHROME2"
    copy.PresentationLUTShape = "INVERSE" if inverse else "IDENTITY"
    copy.SamplesPerPixel = 1
    slope, intercept = number(source, "RescaleSlope") or 1, number(source, "RescaleIntercept") or 0
    copy.RescaleSlope, copy.RescaleIntercept = decimal(slope), decimal(intercept)
    copy.RescaleType = "US"
    if window := first_window(source):
        copy.WindowCenter, copy.WindowWidth = map(decimal, window)
        if (function := text(source, "VOILUTFunction").upper()) in ("SIGMOID", "LINEAR_EXACT"):
            copy.VOILUTFunction = function
    elif tables := items(source, "VOILUTSequence"):
        copy.VOILUTSequence = tables[:1]


def put(dataset: Dataset, keyword: str, value: object) -> None:
    """Set an attribute without validating it.

    Identifiers go back exactly as they came, valid or not, because the PACS matches on them.
    """
    dataset.add(DataElement(keyword, dictionary_VR(keyword), value, validation_mode=IGNORE))


def item(**values: object) -> Dataset:
    """A data set with these attributes, by keyword. Like `put`, it takes them as they are."""
    dataset = Dataset()
    for keyword, value in values.items():
        put(dataset, keyword, value)
    return dataset


def decimal(value: float) -> DSfloat:
    return DSfloat(value, auto_format=True)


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
