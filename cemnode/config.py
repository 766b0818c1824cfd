"""The node's configuration file."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    TypeAdapter,
    ValidationInfo,
    model_validator,
)

from cemnode.reports.kinds import DEFAULT_HEATMAP_MEGABYTES, DEFAULT_OUTPUTS, OutputKind
from cemnode.settings_file import Strict, read_settings
from cemnode.study.roles import SiteRule


def _ae_title(title: str) -> str:
    title = title.strip()
    if not (0 < len(title) <= 16 and title.isascii() and title.isprintable() and "\\" not in title):
        raise ValueError("an AE title has 1 to 16 ASCII characters and no backslash")
    return title


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    return (info.context or {}).get("folder", Path()) / path.expanduser()


AeTitle = Annotated[str, AfterValidator(_ae_title)]
# As text, so that "104" is a port and true is not.
Port = Annotated[int, Field(ge=0, le=65535), BeforeValidator(str)]
Host = Annotated[str, Field(min_length=1)]
Location = Annotated[Path, AfterValidator(_beside_the_file)]
Kind = Annotated[OutputKind, BeforeValidator(lambda kind: str(kind).strip().lower())]


class NodeSettings(Strict):
    ae_title: AeTitle = "CEMNODE"
    host: Host = "127.0.0.1"
    port: Port = 11112
    data_dir: Location = Field(default=Path("data"), validate_default=True)
    quiet_seconds: float = Field(default=120, ge=0, le=86_400)


class Source(Strict):
    ae_title: AeTitle


class Destination(Strict):
    name: str = Field(min_length=1, max_length=64)
    ae_title: AeTitle
    host: Host
    port: Port = Field(ge=1)
    outputs: tuple[Kind, ...] = Field(default=DEFAULT_OUTPUTS, min_length=1)


class ModelSettings(Strict):
    """Bundle folders; the released bundles where none is given."""

    detector: Location | None = None
    bpe: Location | None = None


class ResultSettings(Strict):
    heatmap_megabytes: float = Field(default=DEFAULT_HEATMAP_MEGABYTES, ge=4, le=500)


class Config(Strict):
    node: NodeSettings = Field(default={}, validate_default=True)
    sources: tuple[Source, ...] = ()
    destinations: tuple[Destination, ...] = ()
    rules: tuple[SiteRule, ...] = ()
    models: ModelSettings = ModelSettings()
    results: ResultSettings = ResultSettings()

    @model_validator(mode="after")
    def _distinct_destinations(self) -> Self:
        if len({destination.name for destination in self.destinations}) < len(self.destinations):
            raise ValueError("destinations: two have the same name")
        return self

    @property
    def outputs(self) -> set[OutputKind]:
        """The kinds that any destination takes."""
        return {kind for d in self.destinations for kind in d.outputs} or set(DEFAULT_OUTPUTS)


def read_config(path: Path) -> Config:
    return read_settings(path, TypeAdapter(Config))
