"""All that grouping needs to know about one DICOM object."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from pydicom import Dataset
from pydicom.valuerep import DT

from cemnode.study.attributes import items, number, numbers, text, texts
from cemnode.study.patient import Patient
from cemnode.study.position import Position, read_position
from cemnode.study.roles import FOR_PROCESSING, Role, SiteRule, classify


@dataclass(frozen=True)
class Listing:
    """What an admin looks a study up by."""

    patient_name: str
    patient_id: str
    accession: str
    study_date: str

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> "Listing":
        keywords = "PatientName", "PatientID", "AccessionNumber", "StudyDate"
        return cls(*(text(dataset, keyword)[:200] for keyword in keywords))


@dataclass(frozen=True)
class Header:
    uid: str
    study_uid: str
    patient: Patient
    role: Role
    is_cem: bool  # also true for a contrast image of unknown role
    reason: str  # why it is set aside or cannot be assessed; empty when it can be used
    faulty: bool  # the reason is a damaged or contradictory header, not the kind of image
    position: Position
    sop_class_uid: str
    shape: tuple[int, int]
    orientation: tuple[str, ...]
    spacing_mm: tuple[float, float] | None  # between rows, between columns
    acquired: datetime | None
    origins: tuple[str, ...]  # source images and irradiation events
    series_uid: str = field(compare=False, repr=False)
    listing: Listing = field(compare=False, repr=False)

    @property
    def for_processing(self) -> bool:
        return self.sop_class_uid == FOR_PROCESSING

    @classmethod
    def from_dataset(cls, dataset: Dataset, rules: Sequence[SiteRule] = ()) -> "Header":
        role, reason, is_cem = classify(dataset, rules)
        position, doubt = read_position(dataset)
        rows, columns = int(number(dataset, "Rows") or 0), int(number(dataset, "Columns") or 0)
        fault = ""
        if role is not Role.OTHER:
            fault = doubt if rows and columns else "its header is incomplete or truncated"
            reason = fault or _unseen_kind(position, dataset)
        sources = items(dataset, "SourceImageSequence")
        origins = {text(item, "ReferencedSOPInstanceUID") for item in sources}
        return cls(
            uid=text(dataset, "SOPInstanceUID"),
            study_uid=text(dataset, "StudyInstanceUID"),
            patient=Patient.from_dataset(dataset),
            role=role,
            is_cem=is_cem,
            reason=reason,
            faulty=bool(fault),
            position=position,
            sop_class_uid=text(dataset, "SOPClassUID"),
            shape=(rows, columns),
            orientation=tuple(value.upper() for value in texts(dataset, "PatientOrientation")),
            spacing_mm=_spacing(dataset),
            acquired=_acquired(dataset),
            origins=tuple(sorted(origins.union(texts(dataset, "IrradiationEventUID")) - {""})),
            series_uid=text(dataset, "SeriesInstanceUID"),
            listing=Listing.from_dataset(dataset),
        )


def _unseen_kind(position: Position, dataset: Dataset) -> str:
    """Why the models cannot be trusted with this image, when they were trained on none like it."""
    kinds = {
        "specimen": position.view == "SPECIMEN",
        "spot compression": "spot compression" in position.modifiers,
        "magnification": "magnification" in position.modifiers,
        "implant": "implant displaced" in position.modifiers
        or text(dataset, "BreastImplantPresent").upper() == "YES",
        "two-breast": position.laterality == "B" or "cleavage" in position.modifiers,
    }
    kind = next((name for name, applies in kinds.items() if applies), None)
    return f"the models were not trained on {kind} images" if kind else ""


def _spacing(dataset: Dataset) -> tuple[float, float] | None:
    for keyword in ("PixelSpacing", "ImagerPixelSpacing"):
        values = numbers(dataset, keyword)
        if len(values) == 2 and all(0.005 < value < 5 for value in values):
            return values[0], values[1]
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
