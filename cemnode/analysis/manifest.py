"""`manifest.json`: everything the node knows about a model."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, Field, PositiveFloat, TypeAdapter, model_validator

from cemnode.analysis.results import BPE_LEVELS
from cemnode.imaging.frame import Shape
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


class Geometry(Strict):
    kind: Literal["breast_crop"] = "breast_crop"
    rows: int = Field(ge=32, le=4096)
    columns: int = Field(ge=32, le=4096)

    @property
    def shape(self) -> Shape:
        return self.rows, self.columns


class Pass(Strict):
    """One test-time view of the input. A scale below 1 shrinks it towards the top left corner."""

    flip: bool = False  # top to bottom; the chest wall stays on the left
    scale: float = Field(default=1, ge=0.25, le=1)


class Calibration(Strict):
    """A straight line on the logit scale, so the order of scores never changes."""

    slope: PositiveFloat = 1
    intercept: float = 0

    def apply(self, scores: NDArray[np.floating]) -> NDArray[np.float64]:
        return 1 / (1 + np.exp(-(self.slope * logit(scores) + self.intercept)))


class OperatingPoint(Strict):
    """What the reporting threshold gave, per breast, on patients the model had not seen."""

    sensitivity: Fraction
    specificity: Fraction
    cancers: int
    method: str


class _Manifest(Strict):
    format_version: Literal[1] = 1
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
    threshold: Fraction
    operating_point: OperatingPoint | None = None

    @model_validator(mode="after")
    def _scores_cancer(self) -> Self:
        if MALIGNANT not in self.classes:
            raise ValueError(f"classes must include {MALIGNANT}")
        return self


class BpeManifest(_Manifest):
    task: Literal["bpe"] = "bpe"

    @model_validator(mode="after")
    def _grades_bpe(self) -> Self:
        if self.classes != BPE_LEVELS:
            raise ValueError(f"classes must be {', '.join(BPE_LEVELS)}")
        return self


Manifest = Annotated[DetectorManifest | BpeManifest, Field(discriminator="task")]
MANIFESTS: TypeAdapter[Manifest] = TypeAdapter(Manifest)


def logit(scores: NDArray[np.floating]) -> NDArray[np.float64]:
    bounded = np.clip(np.asarray(scores, float), 1e-7, 1 - 1e-7)
    return np.log(bounded / (1 - bounded))
