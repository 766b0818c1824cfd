"""The kinds of output, apart from the libraries that build them."""

from dataclasses import dataclass
from enum import StrEnum


class OutputKind(StrEnum):
    SR = "sr"
    HEATMAP = "heatmap"
    CAD_SR = "cad_sr"
    GSPS = "gsps"


DEFAULT_OUTPUTS = (OutputKind.SR, OutputKind.HEATMAP)
DEFAULT_HEATMAP_MEGABYTES = 15


@dataclass(frozen=True)
class Issued:
    """An object of an earlier version of a result."""

    kind: OutputKind
    sop_class_uid: str
    sop_instance_uid: str
    series_uid: str
