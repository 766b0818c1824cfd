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

_PACKAGE = Path(__file__).parents[1]
# In the package if it is installed, and beside it in a checkout.
RECIPE_FOLDER = (_PACKAGE if (_PACKAGE / "recipes").is_dir() else _PACKAGE.parent) / "recipes"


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
    # How far a fine-tuning finally moves back to its first weights.
    interpolation: Share = Field(default=0, exclude_if=lambda share: not share)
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


def named_recipes() -> dict[str, Path]:
    """The recipes that the package carries, by name, such as `ripaud-2024/reference`."""
    files = sorted(RECIPE_FOLDER.rglob("*.toml"))
    return {file.relative_to(RECIPE_FOLDER).with_suffix("").as_posix(): file for file in files}


def find_recipe(name: Path, beside: Path = Path()) -> Path:
    """The file `name` in the folder `beside`, or else the package's recipe of that name."""
    if (beside / name).is_file():
        return beside / name
    known = named_recipes()
    if found := known.get(name.as_posix().removesuffix(".toml")):
        return found
    raise ConfigError(f"{beside / name} is no file, nor one of the recipes {', '.join(known)}")


def read_recipe(name: Path) -> Recipe:
    """The recipe in a file, or of a name. Raises `ConfigError`.

    With `extends`, the file's keys and whole tables replace those of the recipe that it names.
    """
    chain = [find_recipe(name).resolve()]
    values = read_settings(chain[0], _TABLE)
    while "extends" in values:
        base = Path(str(values.pop("extends")))
        path = find_recipe(base, chain[-1].parent).resolve()
        if path == chain[-1]:  # a site's file may bear the name of the recipe that it extends
            path = named_recipes().get(base.stem, path).resolve()
        if path in chain:
            raise ConfigError(f"{path} extends itself")
        chain.append(path)
        values = read_settings(path, _TABLE) | values
    try:
        return RECIPES.validate_python(values)
    except ValidationError as error:
        raise ConfigError(f"{name}: {describe(error)}") from error


def as_toml(recipe: Recipe) -> str:
    """Every setting but `weights`, whose path says nothing to another reader."""
    return tomli_w.dumps(recipe.model_dump(mode="json", exclude={"weights"}))
