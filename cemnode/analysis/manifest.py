"""`manifest.json`: everything the node knows about a model."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, TypeAdapter, model_validator

from cemnode.analysis.calibration import Calibration, GradeCalibration
from cemnode.analysis.geometry import Geometry, Pass
from cemnode.analysis.results import BPE_LEVELS
from cemnode.imaging.intensity import Intensity
from cemnode.settings_file import Strict
from cemnode.study.header import UNUSUAL_KINDS, ImageKind
from cemnode.study.roles import Role

MALIGNANT = "malignant"
OUTLINE_MAP = "outline"
MASS_DESCRIPTOR = "mass"


def _known_channels(channels: tuple[Role, ...]) -> tuple[Role, ...]:
    if channels not in ((Role.RECOMBINED,), (Role.LOW_ENERGY, Role.RECOMBINED)):
        raise ValueError('must be ["REC"] or ["LE", "REC"]')
    return channels


InputChannels = Annotated[tuple[Role, ...], AfterValidator(_known_channels)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Label = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.+-]{0,47}$")]


class Member(Strict):
    """One network of a bundle's ensemble."""

    file: Label
    sha256: str


class Fusion(Strict):
    """How a view's calibrated logits follow the strongest logits of its breast's views."""

    other_views: Fraction = 0  # the share of the way to their mean


class OperatingPoint(Strict):
    """What the reporting threshold gave, per breast, on patients the model had not seen."""

    sensitivity: Fraction
    specificity: Fraction
    cancers: int
    method: str


class _Manifest(Strict):
    format_version: Literal[1, 2, 3] = 3
    name: Label
    version: Label
    members: tuple[Member, ...] = Field(min_length=1)
    channels: InputChannels
    geometry: Geometry
    intensity: Intensity = Intensity.WINDOW
    classes: tuple[str, ...]
    test_time_augmentation: tuple[Pass, ...] = Field(default=(Pass(),), min_length=1)
    cannot_assess: tuple[ImageKind, ...] = tuple(sorted(UNUSUAL_KINDS))
    labels: str  # a sentence for reports: who or what made the training labels
    measured: dict[str, Any] = Field(default_factory=dict)
    # Set on reading, where the figures were measured with a step that the node no longer takes.
    figures_are_void: bool = Field(default=False, exclude_if=lambda value: not value)


class DetectorManifest(_Manifest):
    """The manifest of a lesion detector."""

    task: Literal["detection"] = "detection"
    calibration: Calibration = Calibration()
    fusion: Fusion = Fusion()
    low_energy_limit: float | None = None  # of the `low_energy` output, above which it is no REC
    maps: tuple[Label, ...] = ()  # the channels of the `maps` output
    descriptors: tuple[Label, ...] = ()  # the columns of the `descriptors` output
    threshold: Fraction
    operating_point: OperatingPoint | None = None

    @property
    def outputs(self) -> tuple[str, ...]:
        """The outputs that each member's graph must have."""
        optional = {
            "low_energy": self.low_energy_limit is not None,
            "maps": bool(self.maps),
            "descriptors": bool(self.descriptors),
        }
        return "boxes", "scores", *(name for name, is_used in optional.items() if is_used)

    @model_validator(mode="before")
    @classmethod
    def _without_the_other_breast(cls, values: Any) -> Any:
        """Format 2 could let one breast lower the other's scores, which hid second cancers."""
        match values:
            case {"format_version": 2, "fusion": dict(fusion)}:
                kept = {k: v for k, v in fusion.items() if k not in ("other_breast", "usual_logit")}
                values = values | {"fusion": kept}
                if fusion.get("other_breast"):
                    values |= {"operating_point": None, "measured": {}, "figures_are_void": True}
        return values

    @model_validator(mode="after")
    def _scores_cancer(self) -> Self:
        if MALIGNANT not in self.classes:
            raise ValueError(f"classes must include {MALIGNANT}")
        return self


class BpeManifest(_Manifest):
    """The manifest of a BPE classifier."""

    task: Literal["bpe"] = "bpe"
    calibration: GradeCalibration | None = None

    @property
    def outputs(self) -> tuple[str, ...]:
        """The outputs that each member's graph must have."""
        return "scores", "maps"

    @model_validator(mode="after")
    def _grades_bpe(self) -> Self:
        if self.classes != BPE_LEVELS:
            raise ValueError(f"classes must be {', '.join(BPE_LEVELS)}")
        return self


Manifest = Annotated[DetectorManifest | BpeManifest, Field(discriminator="task")]
MANIFESTS: TypeAdapter[Manifest] = TypeAdapter(Manifest)
