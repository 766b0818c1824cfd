"""All that grouping needs to know about one DICOM object."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, time
from enum import StrEnum

from pydicom import Dataset, uid
from pydicom.valuerep import DT, TM

from cemnode.study.attributes import items, number, numbers, text, texts
from cemnode.study.classification import FOR_PROCESSING, MAMMOGRAM_CLASSES, classify
from cemnode.study.patient import NOBODY, Patient
from cemnode.study.position import (
    CLEAVAGE,
    IMPLANT_DISPLACED,
    MAGNIFICATION,
    SPOT_COMPRESSION,
    Position,
)
from cemnode.study.position.reader import read_position
from cemnode.study.reasons import Reason, ReasonCode
from cemnode.study.rejection import RejectionNote
from cemnode.study.roles import Role, SiteRule

PRODUCT = "cemnode"  # the manufacturer and model in the node's own objects

_LOSSY_SYNTAXES = frozenset(
    [
        uid.JPEGBaseline8Bit,
        uid.JPEGExtended12Bit,
        uid.JPEGLSNearLossless,
        uid.JPEG2000,
        uid.JPEG2000MC,
        uid.HTJ2K,
    ]
)


class ImageKind(StrEnum):
    """Kinds of image that a model can assess only if it was trained on them."""

    SPECIMEN = "specimen"
    SPOT_COMPRESSION = "spot_compression"
    MAGNIFICATION = "magnification"
    IMPLANT = "implant"
    TWO_BREAST = "two_breast"

    @property
    def words(self) -> str:
        """The kind as a sentence names it."""
        return "two-breast" if self is ImageKind.TWO_BREAST else self.replace("_", " ")


# What a model cannot assess, unless its manifest says otherwise.
UNUSUAL_KINDS = frozenset(ImageKind)


@dataclass(frozen=True)
class Listing:
    """What an admin looks a study up by."""

    patient_name: str
    patient_id: str
    accession: str
    study_date: str

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> "Listing":
        """Values are cut at 200 characters."""
        keywords = "PatientName", "PatientID", "AccessionNumber", "StudyDate"
        return cls(*(text(dataset, keyword)[:200] for keyword in keywords))


@dataclass(frozen=True)
class Header:
    """The facts of one object, whichever models are in use."""

    uid: str
    study_uid: str
    patient: Patient
    role: Role
    is_cem: bool  # also true for a contrast image of unknown role
    reason: Reason | None  # why no model can use it
    position: Position
    kinds: tuple[ImageKind, ...]  # empty for a routine view
    lossy: bool  # it has been through lossy compression, or is in a syntax that allows that
    sop_class_uid: str
    shape: tuple[int, int]
    orientation: tuple[str, ...]
    spacing_mm: tuple[float, float] | None  # in the breast: between rows, between columns
    acquired: datetime | None
    origins: tuple[str, ...]  # source images and irradiation events
    gantry_degrees: float | None = field(compare=False)  # from the vertical, to either side
    injected: time | None = field(compare=False)  # when the contrast agent was given
    series_uid: str = field(compare=False, repr=False)
    listing: Listing = field(compare=False, repr=False)
    issuer: str = field(compare=False, repr=False)  # as stated, even where `patient` leaves it out
    note: RejectionNote | None = field(default=None, repr=False)  # if the object is one

    @property
    def is_mammogram(self) -> bool:
        """Whether it is a 2D mammogram, with contrast or without."""
        return self.sop_class_uid in MAMMOGRAM_CLASSES

    @property
    def for_processing(self) -> bool:
        """Whether the pixels are raw detector values, not meant for display."""
        return self.sop_class_uid == FOR_PROCESSING

    @property
    def is_rejected(self) -> bool:
        """Whether a note or an admin has rejected it."""
        return bool(self.reason and self.reason.code in (ReasonCode.REJECTED, ReasonCode.EXCLUDED))

    def set_aside(self, reason: Reason) -> "Header":
        """This object as one that has no say in its study, not even on who the patient is."""
        return replace(self, patient=NOBODY, role=Role.OTHER, is_cem=False, reason=reason)

    @classmethod
    def from_dataset(cls, dataset: Dataset, rules: Sequence[SiteRule] = ()) -> "Header":
        """Read any DICOM object. What is missing or garbled gives a `reason`, never an error."""
        classification = classify(dataset, rules)
        position, doubt = read_position(dataset, rules)
        rows = int(number(dataset, "Rows") or 0)
        columns = int(number(dataset, "Columns") or 0)
        fault = doubt if rows and columns else Reason(ReasonCode.INCOMPLETE_HEADER)
        patient = Patient.from_dataset(dataset)
        issuer = patient.issuer
        if not classification.is_cem:
            # Other devices spell names their own way, and archives make up issuers.
            patient = replace(patient, name="", issuer="")
        sources = items(dataset, "SourceImageSequence")
        origins = {text(item, "ReferencedSOPInstanceUID") for item in sources}
        header = cls(
            uid=text(dataset, "SOPInstanceUID"),
            study_uid=text(dataset, "StudyInstanceUID"),
            patient=patient,
            role=classification.role,
            is_cem=classification.is_cem,
            reason=classification.reason or fault,
            position=position,
            kinds=_kinds(position, dataset),
            lossy=_is_lossy(dataset),
            sop_class_uid=text(dataset, "SOPClassUID"),
            shape=(rows, columns),
            orientation=tuple(value.upper() for value in texts(dataset, "PatientOrientation")),
            spacing_mm=_spacing(dataset),
            acquired=_acquired(dataset),
            origins=tuple(sorted(origins.union(texts(dataset, "IrradiationEventUID")) - {""})),
            gantry_degrees=_gantry_degrees(dataset),
            injected=_injected(dataset),
            series_uid=text(dataset, "SeriesInstanceUID"),
            listing=Listing.from_dataset(dataset),
            issuer=issuer,
        )
        # A note, like an earlier result of the node's, may name the wrong patient of a corrected
        # study.
        if note := RejectionNote.from_dataset(dataset):
            header = replace(header, note=note, study_uid=note.study_uid)
            return header.set_aside(Reason(ReasonCode.REJECTION_NOTE, (note.title,)))
        if not header.is_mammogram and text(dataset, "ManufacturerModelName") == PRODUCT:
            return replace(header, patient=NOBODY)
        return header


def _kinds(position: Position, dataset: Dataset) -> tuple[ImageKind, ...]:
    modifiers = position.modifiers
    has_implant = text(dataset, "BreastImplantPresent").upper() == "YES"
    applies = {
        ImageKind.SPECIMEN: position.view == "SPECIMEN",
        ImageKind.SPOT_COMPRESSION: SPOT_COMPRESSION in modifiers,
        ImageKind.MAGNIFICATION: MAGNIFICATION in modifiers,
        ImageKind.IMPLANT: has_implant or IMPLANT_DISPLACED in modifiers,
        ImageKind.TWO_BREAST: position.laterality == "B" or CLEAVAGE in modifiers,
    }
    return tuple(kind for kind in ImageKind if applies[kind])


def _is_lossy(dataset: Dataset) -> bool:
    syntax = text(getattr(dataset, "file_meta", Dataset()), "TransferSyntaxUID")
    flag = number(dataset, "LossyImageCompression")
    ratio = number(dataset, "LossyImageCompressionRatio") or 1
    has_traces = ratio > 1 or bool(text(dataset, "LossyImageCompressionMethod"))
    return flag == 1 or (flag is None and has_traces) or syntax in _LOSSY_SYNTAXES


def _spacing(dataset: Dataset) -> tuple[float, float] | None:
    calibrated = _plausible_spacing(dataset, "PixelSpacing")
    at_detector = _plausible_spacing(dataset, "ImagerPixelSpacing")
    # A Pixel Spacing that only repeats the detector's is not calibrated (PS3.3 10.7.1.1).
    is_repeated = calibrated == at_detector and not text(dataset, "PixelSpacingCalibrationType")
    if at_detector is None or (calibrated and not is_repeated):
        return calibrated
    factor = number(dataset, "EstimatedRadiographicMagnificationFactor") or 1
    if not 1 < factor < 5:
        return at_detector
    return at_detector[0] / factor, at_detector[1] / factor


def _plausible_spacing(dataset: Dataset, keyword: str) -> tuple[float, float] | None:
    values = numbers(dataset, keyword)
    if len(values) == 2 and all(0.005 < value < 5 for value in values):
        return values[0], values[1]
    return None


def _gantry_degrees(dataset: Dataset) -> float | None:
    angle = number(dataset, "PositionerPrimaryAngle")
    return None if angle is None else abs(angle)


def _injected(dataset: Dataset) -> time | None:
    stamp = text(dataset, "ContrastBolusStartTime").replace(":", "")
    try:
        return time.fromisoformat(TM(stamp).isoformat()) if len(stamp) >= 4 else None
    except ValueError:
        return None


def _acquired(dataset: Dataset) -> datetime | None:
    stamp = text(dataset, "AcquisitionDateTime")
    if len(stamp) < 12:
        day = text(dataset, "AcquisitionDate") or text(dataset, "StudyDate") or "19000101"
        stamp = day + text(dataset, "AcquisitionTime").replace(":", "")
    try:
        if len(stamp) < 12:
            return None
        moment = DT(stamp)
        return datetime.combine(moment.date(), moment.time())
    except ValueError:
        return None
