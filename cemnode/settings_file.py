"""Read a TOML file into a validated model, with errors that name the key."""

import tomllib
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from cemnode.errors import ConfigError

T = TypeVar("T")


class Strict(BaseModel):
    """Immutable settings in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def read_settings(path: Path, adapter: TypeAdapter[T]) -> T:
    """Paths in the file start at its folder. Raises `ConfigError`."""
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return adapter.validate_python(values, context={"folder": path.resolve().parent})
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid TOML: {error}") from error
    except ValidationError as error:
        raise ConfigError(f"{path}: {describe(error)}") from error


def describe(error: ValidationError) -> str:
    """All the problems in one line, each after its key."""
    problems = []
    for item in error.errors():
        key = "".join(f"[{p + 1}]" if isinstance(p, int) else f".{p}" for p in item["loc"])
        message = item["msg"]
        if item["type"] == "extra_forbidden":
            message = "unknown key"
        elif item["type"] == "value_error":
            message = str(item["ctx"]["error"])
        problems.append(f"{key.removeprefix('.')}: {message}" if key else message)
    return "; ".join(problems)
