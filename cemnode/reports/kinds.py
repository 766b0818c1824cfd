"""The kinds of output, apart from the libraries that build them."""

from dataclasses import dataclass
from enum import StrEnum


class OutputKind(StrEnum):
    """The outputs that a destination can ask for, by their names in the configuration."""

    SR = "sr"
    HEATMAP = "heatmap"
    CAD_SR = "cad_sr"
    GSPS = "gsps"
    SEG = "seg"


class NoteKind(StrEnum):
    """The objects that are about other outputs, and hold no result."""

    REJECTION = "rejection_note"


class WithdrawalCause(StrEnum):
    """Why a result was taken back. The values are stored."""

    ADMIN = "admin"
    PATIENT_IN_DOUBT = "patient_in_doubt"
    OTHER_PATIENT = "other_patient"
    IMAGES = "images"


REJECTION_NOTE_CLASS = "1.2.840.10008.5.1.4.1.1.88.59"
SOP_CLASSES = {
    OutputKind.SR: "1.2.840.10008.5.1.4.1.1.88.34",
    OutputKind.HEATMAP: "1.2.840.10008.5.1.4.1.1.7",
    OutputKind.CAD_SR: "1.2.840.10008.5.1.4.1.1.88.50",
    OutputKind.GSPS: "1.2.840.10008.5.1.4.1.1.11.1",
    OutputKind.SEG: "1.2.840.10008.5.1.4.1.1.66.4",
}
DEFAULT_OUTPUTS = (OutputKind.SR, OutputKind.HEATMAP)
# These lie over the images. They exist only where there are marks, and cannot withdraw a result.
OVERLAYS = frozenset([OutputKind.GSPS, OutputKind.SEG])


@dataclass(frozen=True)
class Issued:
    """The kind and UIDs of an object that the node made."""

    kind: OutputKind | NoteKind
    sop_class_uid: str
    sop_instance_uid: str
    series_uid: str
