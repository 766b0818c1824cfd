"""`manifest.json`: everything the node knows about a model."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, TypeAdapter, model_validator

from cemnode.analysis.calibration import Calibration, GradeCalibration
from cemnode.analysis.geometry import Geometry, Pass
from cemnode.analysis.results import BPE_LEVELS
from cemnode.settings_file import Strict
from cemnode.study.roles import Role

MALIGNANT = "malignant"


def _known_channels(channels: tuple[Role, ...]) -> tuple[Role, ...]:
    if channels not in ((Role.RECOMBINED,), (Role.LOW_ENERGY, Role.RECOMBINED)):
        raise ValueError('must be ["REC"] or ["LE", "REC"]')
    return channels


InputChannels = Annotated[tuple[Role, ...], AfterValidator(_known_channels)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Label = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.+-]{0,47}$")]


class Member(Strict):
    file: Label
    sha256: str


class Fusion(Strict):
    """How a view's calibrated logits follow the strongest logits of the other views."""

    other_views: Fraction = 0  # share of the way to the mean of its breast's views
    other_breast: Fraction = 0  # share of the other breast's excess that is taken off
    usual_logit: float = 0  # where that excess is zero


class OperatingPoint(Strict):
    """What the reporting threshold gave, per breast, on patients the model had not seen."""

    sensitivity: Fraction
    specificity: Fraction
    cancers: int
    method: str


class _Manifest(Strict):
    format_version: Literal[1, 2] = 2  # 2 only adds keys
    name: Label
    version: Label
    members: tuple[Member, ...] = Field(min_length=1)
    channels: InputChannels
    geometry: Geometry
    intensity: Literal["window_from_baseline"] = "window_from_baseline"
    classes: tuple[str, ...]
    test_time_augmentation: tuple[Pass, ...] = Field(default=(Pass(),), min_length=1)
    labels: str  # a sentence for reports: who or what made the training labels
    measured: dict[str, Any] = Field(default_factory=dict)


class DetectorManifest(_Manifest):
    task: Literal["detection"] = "detection"
    calibration: Calibration = Calibration()
    fusion: Fusion = Fusion()
    low_energy_limit: float | None = None  # of the `low_energy` output, above which it is no REC
    threshold: Fraction
    operating_point: OperatingPoint | None = None

    @property
    def outputs(self) -> tuple[str, ...]:
        return "boxes", "scores", *["low_energy"] * (self.low_energy_limit is not None)

    @model_validator(mode="after")
    def _scores_cancer(self) -> Self:
        if MALIGNANT not in self.classes:
            raise ValueError(f"classes must include {MALIGNANT}")
        return self


class BpeManifest(_Manifest):
    task: Literal["bpe"] = "bpe"
    calibration: GradeCalibration | None = None

    @property
    def outputs(self) -> tuple[str, ...]:
        return "scores", "maps"

    @model_validator(mode="after")
    def _grades_bpe(self) -> Self:
        if self.classes != BPE_LEVELS:
            raise ValueError(f"classes must be {', '.join(BPE_LEVELS)}")
        return self


Manifest = Annotated[DetectorManifest | BpeManifest, Field(discriminator="task")]
MANIFESTS: TypeAdapter[Manifest] = TypeAdapter(Manifest)
