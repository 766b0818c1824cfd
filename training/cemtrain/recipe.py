"""What a training run does, as written in a TOML recipe."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    TypeAdapter,
)

from cemnode.analysis.manifest import InputChannels
from cemnode.settings_file import Strict, read_settings
from cemnode.study.roles import Role
from cemtrain.dataset import Case

Side = Annotated[int, Field(ge=64, le=4096, multiple_of=32)]


class Augmentation(Strict):
    rotation_degrees: NonNegativeFloat = 12
    zoom: NonNegativeFloat = 0.18  # largest change of scale along each axis, as a logarithm
    shift: NonNegativeFloat = 0.05  # of the picture's size
    deformation: NonNegativeFloat = 0.015  # typical displacement, of the picture's height
    contrast: NonNegativeFloat = 0.45  # largest change of window width, as a logarithm
    noise: NonNegativeFloat = 3  # largest standard deviation, in grey levels


class BaseRecipe(Strict):
    labels: str = Field(
        min_length=1
    )  # a sentence for reports: who or what made the training labels
    backbone: str  # a timm model name; for a detector also yolov5n, s, m, l or x
    pretrained: bool = True
    weights: str | None = None  # a local file of pretrained weights, instead of a download
    channels: InputChannels = (Role.RECOMBINED,)
    paired_only: bool = False  # only cases with an LE picture, to compare fairly with LE+REC
    shape: tuple[Side, Side]  # rows, columns
    frozen: tuple[str, ...] = ()  # backbone layers that keep their ImageNet weights
    epochs: PositiveInt
    batch_size: PositiveInt = 8
    optimizer: Literal["adamw", "sgd"] = "adamw"
    learning_rate: PositiveFloat = 1e-3
    backbone_learning_rate: PositiveFloat = 2e-4
    weight_decay: NonNegativeFloat = 0.05
    seed: int = 0
    augmentation: Augmentation = Augmentation()

    def takes(self, case: Case) -> bool:
        needs_pair = self.paired_only or Role.LOW_ENERGY in self.channels
        return case.low_energy is not None or not needs_pair


class DetectorRecipe(BaseRecipe):
    task: Literal["detection"]
    box_loss: Literal["ciou", "diou"] = "ciou"
    drop_path: NonNegativeFloat = 0.1


class BpeRecipe(BaseRecipe):
    task: Literal["bpe"]


def _task_in_lower_case(values: object) -> object:
    if isinstance(values, dict):
        return values | {"task": str(values.get("task", "")).strip().lower()}
    return values


Recipe = Annotated[
    DetectorRecipe | BpeRecipe, Field(discriminator="task"), BeforeValidator(_task_in_lower_case)
]
RECIPES: TypeAdapter[Recipe] = TypeAdapter(Recipe)


def read_recipe(path: Path) -> Recipe:
    return read_settings(path, RECIPES)
