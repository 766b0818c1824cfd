"""What a training run does, as written in a TOML recipe."""

from pathlib import Path
from typing import Annotated, Literal

import tomli_w
from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    TypeAdapter,
    ValidationError,
)

from cemnode.errors import ConfigError
from cemnode.settings_file import Strict, describe, read_settings
from cemtrain.data.augmentation.settings import Share
from cemtrain.models.settings import BpeSettings, DetectorSettings


class TrainingSettings(Strict):
    """The keys of a recipe that say how its network is trained."""

    labels: str = Field(min_length=1)  # for reports: who or what made the training labels
    frozen: tuple[str, ...] = ()  # backbone layers that keep their first weights
    epochs: PositiveInt
    batch_size: PositiveInt = 8
    optimizer: Literal["adamw", "sgd"] = "adamw"
    learning_rate: PositiveFloat = 1e-3
    backbone_learning_rate: PositiveFloat = 2e-4
    weight_decay: NonNegativeFloat = 0.05
    averaging: Share = 0  # the last share of training over which the weights are averaged
    seed: int = 0


class DetectorRecipe(TrainingSettings, DetectorSettings):
    """A recipe with `task = "detection"`."""


class BpeRecipe(TrainingSettings, BpeSettings):
    """A recipe with `task = "bpe"`."""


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
