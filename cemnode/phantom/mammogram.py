"""Wrap a picture as a CEM DICOM image, tagged in one of the styles that equipment uses."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, generate_uid
from pydicom.valuerep import DSfloat

from cemnode.study.classification import FOR_PRESENTATION, FOR_PROCESSING
from cemnode.study.position import VIEWS
from cemnode.study.roles import Role

# Grey g of 0 to 255 is stored as OFFSET + GAIN * g, which the window undoes exactly.
OFFSET = 1900
GAIN = 2

_IMAGE_TYPES = {
    "standard": {
        Role.LOW_ENERGY: r"DERIVED\PRIMARY\POST_CONTRAST\\LOW_ENERGY",
        Role.HIGH_ENERGY: r"ORIGINAL\PRIMARY\POST_CONTRAST\\HIGH_ENERGY",
        Role.RECOMBINED: r"DERIVED\PRIMARY\POST_CONTRAST\SUBTRACTION",
    },
    "older": {
        Role.LOW_ENERGY: r"ORIGINAL\PRIMARY\\LOW_ENERGY",
        Role.HIGH_ENERGY: r"ORIGINAL\PRIMARY\\HIGH_ENERGY",
        Role.RECOMBINED: r"DERIVED\PRIMARY\\RECOMBINED",
    },
}
_ORIENTATIONS = {("L", "CC"): "R", ("R", "CC"): "L", ("L", "MLO"): "FR", ("R", "MLO"): "FL"}


@dataclass(frozen=True)
class Tagging:
    """A style of header: the layout of Image Type, the view's coding, and the series."""

    image_type: Literal["standard", "older"] = "standard"
    view_coding: Literal["SCT", "SRT", "SNM3", "position"] = "SCT"
    series: Literal["one", "per_role", "per_image"] = "per_role"


@dataclass(frozen=True)
class Exposure:
    """What the LE, HE and REC images of one standard view have in common."""

    study: str  # any name; the patient and all UIDs follow from it
    side: str
    view: str
    acquired: datetime = datetime(2025, 1, 1, 9)
    spacing_mm: tuple[float, float] | None = (0.1, 0.1)
    name: str = ""  # tells repeats apart that share a time
    gantry_degrees: float | None = None  # from the vertical


def mammogram(
    grey: NDArray, role: Role, exposure: Exposure, tagging: Tagging = Tagging()
) -> Dataset:
    """Make the image of `role`. HE is For Processing, and the others For Presentation.

    `grey` runs from 0 to 255, and is hung as usual: a right breast has its chest wall right.
    """

    def uid(*parts: object) -> str:
        return generate_uid(entropy_srcs=["cemnode phantom", exposure.study, *map(str, parts)])

    raw = role is Role.HIGH_ENERGY
    side = exposure.side
    view = exposure.view
    event = (side, view, exposure.acquired, exposure.name)
    series = {"one": (raw,), "per_role": (role,), "per_image": (role, *event)}[tagging.series]
    image = Dataset()
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    attributes = {
        "SOPClassUID": FOR_PROCESSING if raw else FOR_PRESENTATION,
        "SOPInstanceUID": uid("image", role, *event),
        "StudyInstanceUID": uid("study"),
        "SeriesInstanceUID": uid("series", *series),
        "PatientName": f"Research^{exposure.study}",
        "PatientID": exposure.study,
        "PatientBirthDate": "19700101",
        "PatientSex": "F",
        "StudyDate": exposure.acquired.strftime("%Y%m%d"),
        "StudyTime": "090000",
        "StudyID": "1",
        "AccessionNumber": exposure.study[:16],
        "ReferringPhysicianName": "",
        "Manufacturer": "cemnode",
        "Modality": "MG",
        "SeriesNumber": 1 if tagging.series == "one" else 1 + list(Role).index(role),
        "InstanceNumber": 1 + list(_ORIENTATIONS).index((side, view)),
        "ImageType": _IMAGE_TYPES[tagging.image_type][role],
        "PresentationIntentType": "FOR PROCESSING" if raw else "FOR PRESENTATION",
        "AcquisitionDateTime": exposure.acquired.strftime("%Y%m%d%H%M%S"),
        "KVP": 49 if raw else 30,
        "ImageLaterality": side,
        "PatientOrientation": ["A" if side == "L" else "P", _ORIENTATIONS[side, view]],
        "BodyPartExamined": "BREAST",
        "OrganExposed": "BREAST",
        "AnatomicRegionSequence": [_code("76752008", "SCT", "Breast")],
        "AcquisitionContextSequence": [],
        "PositionerType": "MAMMOGRAPHIC",
        "DetectorType": "SCINTILLATOR",
        "BurnedInAnnotation": "NO",
        "LossyImageCompression": "00",
        "PixelIntensityRelationship": "LOG",
        "PixelIntensityRelationshipSign": -1,
        "RescaleIntercept": 0,
        "RescaleSlope": 1,
        "RescaleType": "US",
        "PresentationLUTShape": "IDENTITY",
    }
    image.update(attributes)  # type: ignore[arg-type]
    if exposure.spacing_mm:
        image.ImagerPixelSpacing = [DSfloat(mm, auto_format=True) for mm in exposure.spacing_mm]
    if exposure.gantry_degrees is not None:
        # Positive is towards the patient's right, where the tube is for a left MLO view.
        image.PositionerPrimaryAngle = exposure.gantry_degrees * (1 if side == "L" else -1)
    if not raw:
        image.WindowCenter = OFFSET + 255 * GAIN / 2 + 0.5
        image.WindowWidth = 255 * GAIN + 1
    if tagging.view_coding == "position":
        image.ViewPosition = view
    else:
        sct, srt, meaning = VIEWS[view]
        code = _code(sct if tagging.view_coding == "SCT" else srt, tagging.view_coding, meaning)
        code.ViewModifierCodeSequence = []
        image.ViewCodeSequence = [code]
    stored = (grey.astype(np.float32) * GAIN + (OFFSET + 0.5)).astype(np.uint16)
    image.set_pixel_data(stored, "MONOCHROME2", 12, generate_instance_uid=False)
    return image


def _code(value: str, scheme: str, meaning: str) -> Dataset:
    item = Dataset()
    item.CodeValue = value
    item.CodingSchemeDesignator = scheme
    item.CodeMeaning = meaning
    return item
