"""What a training run does, as written in a TOML recipe."""

from pathlib import Path
from typing import Annotated, Literal, Self

import tomli_w
from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from cemnode.analysis.geometry import Geometry, GeometryKind
from cemnode.analysis.manifest import Fraction, InputChannels
from cemnode.errors import ConfigError
from cemnode.settings_file import Strict, describe, read_settings
from cemnode.study.roles import Role
from cemtrain.dataset import Case

Side = Annotated[int, Field(ge=64, le=4096)]
GridSide = Annotated[Side, Field(multiple_of=32)]
Grey = Annotated[int, Field(ge=0, le=255)]
Share = Annotated[float, Field(ge=0, le=0.9)]


class Augmentation(Strict):
    rotation_degrees: NonNegativeFloat = 12
    zoom: NonNegativeFloat = 0.18  # largest change of scale along each axis, as a logarithm
    shift: NonNegativeFloat = 0.05  # of the picture's size
    deformation: NonNegativeFloat = 0.015  # typical displacement, of the picture's height
    contrast: NonNegativeFloat = 0.45  # largest change of window width, as a logarithm
    noise: NonNegativeFloat = 3  # largest standard deviation, in grey levels
    mirror: bool = False  # also flip left to right; images always flip top to bottom
    paste: Share = 0  # images that are given another's lesion; for a detector, normal ones only
    enhancement: Share = 0  # images of minimal BPE that are given simulated BPE
    gland: Share = 0  # BPE only: of that BPE, the part that fills a gland with fat around it
    amplify: Share = 0  # BPE only: images whose own pattern and grade are scaled
    artefacts: Share = 0  # images with added noise; as many get motion ripple, and as many a rim


class BaseRecipe(Strict):
    labels: str = Field(min_length=1)  # for reports: who or what made the training labels
    backbone: str  # a timm model name; for a detector also yolov5n, s, m, l or x
    pretrained: bool = True
    weights: str | None = None  # a local file or folder of pretrained weights
    channels: InputChannels = (Role.RECOMBINED,)
    paired_only: bool = False  # only cases with an LE picture, to compare fairly with LE+REC
    shape: tuple[Side, Side]  # rows, columns
    geometry: GeometryKind = "breast_crop"
    frozen: tuple[str, ...] = ()  # backbone layers that keep their ImageNet weights
    epochs: PositiveInt
    batch_size: PositiveInt = 8
    optimizer: Literal["adamw", "sgd"] = "adamw"
    learning_rate: PositiveFloat = 1e-3
    backbone_learning_rate: PositiveFloat = 2e-4
    weight_decay: NonNegativeFloat = 0.05
    averaging: Share = 0  # the last share of training over which the weights are averaged
    seed: int = 0
    augmentation: Augmentation = Augmentation()

    @property
    def input_geometry(self) -> Geometry:
        return Geometry(kind=self.geometry, rows=self.shape[0], columns=self.shape[1])

    @property
    def interface(self) -> object:
        """Equal for networks that can stand in for each other."""
        return type(self), self.input_geometry, self.channels

    def takes(self, case: Case) -> bool:
        needs_pair = self.paired_only or Role.LOW_ENERGY in self.channels
        return case.low_energy is not None or not needs_pair


class DetectorRecipe(BaseRecipe):
    task: Literal["detection"]
    shape: tuple[GridSide, GridSide]
    box_loss: Literal["ciou", "diou"] = "ciou"
    drop_path: NonNegativeFloat = 0.1

    def takes(self, case: Case) -> bool:
        return case.pathology is not None and super().takes(case)

    @model_validator(mode="after")
    def _uses_all_settings(self) -> Self:
        if self.augmentation.amplify or self.augmentation.gland:
            raise ValueError("amplify and gland are for BPE recipes only")
        return self


class BpeLoss(Strict):
    """The weight of each term. The first three are those of Ripaud et al."""

    cross_entropy: NonNegativeFloat = 0  # with the consensus
    distance_mse: NonNegativeFloat = 0
    kl: NonNegativeFloat = 0  # from the distribution of the readings
    earth_mover: NonNegativeFloat = 0
    steadiness: NonNegativeFloat = 0  # pasted lesions and artefacts must leave the scores alone


class BpeRecipe(BaseRecipe):
    task: Literal["bpe"]
    threshold: tuple[Grey, Grey] = (0, 255)  # REC is clipped to these grey levels
    loss: BpeLoss = BpeLoss(kl=1, earth_mover=1)
    class_balance: Fraction = 0.4  # 1 weighs all grades the same, 0 all images
    malignant_weight: Fraction = 1  # of images whose readings a cancer may have raised

    @model_validator(mode="after")
    def _can_learn(self) -> Self:
        if self.threshold[0] >= self.threshold[1]:
            raise ValueError("threshold must be a lower and a higher grey level")
        if not any(self.loss.model_dump(exclude={"steadiness"}).values()):
            raise ValueError("loss needs a term that looks at the readings")
        return self


def _task_in_lower_case(values: object) -> object:
    if isinstance(values, dict):
        return values | {"task": str(values.get("task", "")).strip().lower()}
    return values


Recipe = Annotated[
    DetectorRecipe | BpeRecipe, Field(discriminator="task"), BeforeValidator(_task_in_lower_case)
]
RECIPES: TypeAdapter[Recipe] = TypeAdapter(Recipe)
_TABLE = TypeAdapter(dict[str, object])


def read_recipe(path: Path) -> Recipe:
    """With `extends`, the file's keys and whole tables replace those of the recipe it names."""
    values = read_settings(path, _TABLE)
    if "extends" in values:
        values = read_settings(path.parent / str(values.pop("extends")), _TABLE) | values
        if "extends" in values:
            raise ConfigError(f"{path} extends a recipe that itself extends another")
    try:
        return RECIPES.validate_python(values)
    except ValidationError as error:
        raise ConfigError(f"{path}: {describe(error)}") from error


def as_toml(recipe: Recipe) -> str:
    """Every setting but `weights`, whose path says nothing to another reader."""
    return tomli_w.dumps(recipe.model_dump(mode="json", exclude={"weights"}))
