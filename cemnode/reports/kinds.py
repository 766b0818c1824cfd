"""The kinds of output, apart from the libraries that build them."""

from dataclasses import dataclass
from enum import StrEnum


class OutputKind(StrEnum):
    """The outputs that a destination can ask for, by their names in the configuration."""

    SR = "sr"
    HEATMAP = "heatmap"
    CAD_SR = "cad_sr"
    GSPS = "gsps"


SOP_CLASSES = {
    OutputKind.SR: "1.2.840.10008.5.1.4.1.1.88.34",
    OutputKind.HEATMAP: "1.2.840.10008.5.1.4.1.1.7",
    OutputKind.CAD_SR: "1.2.840.10008.5.1.4.1.1.88.50",
    OutputKind.GSPS: "1.2.840.10008.5.1.4.1.1.11.1",
}
DEFAULT_OUTPUTS = (OutputKind.SR, OutputKind.HEATMAP)


@dataclass(frozen=True)
class Issued:
    """The kind and UIDs of an object that the node made."""

    kind: OutputKind
    sop_class_uid: str
    sop_instance_uid: str
    series_uid: str
