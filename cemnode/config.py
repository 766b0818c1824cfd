"""The node's configuration file."""

import os
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    IPvAnyNetwork,
    NonNegativeInt,
    PositiveInt,
    SecretStr,
    TypeAdapter,
    ValidationInfo,
    model_validator,
)

from cemnode.reports.kinds import DEFAULT_OUTPUTS, OutputKind
from cemnode.settings_file import Strict, read_settings
from cemnode.study.roles import SiteRule


def _ae_title(title: str) -> str:
    title = title.strip()
    if not (0 < len(title) <= 16 and title.isascii() and title.isprintable() and "\\" not in title):
        raise ValueError("an AE title has 1 to 16 ASCII characters and no backslash")
    return title


def _postgresql(url: SecretStr) -> SecretStr:
    if not url.get_secret_value().startswith(("postgresql://", "postgres://", "postgresql+")):
        raise ValueError("must start with postgresql://; leave it out for SQLite")
    return url


def _lower_case(value: object) -> str:
    return str(value).strip().lower()


def _usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, 8)


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    return (info.context or {}).get("folder", Path()) / path.expanduser()


AeTitle = Annotated[str, AfterValidator(_ae_title)]
# As text, so that "104" is a port and true is not.
Port = Annotated[int, Field(ge=0, le=65535), BeforeValidator(str)]
Host = Annotated[str, Field(min_length=1)]
Location = Annotated[Path, AfterValidator(_beside_the_file)]
Kind = Annotated[OutputKind, BeforeValidator(_lower_case)]


class ServerTls(Strict):
    certificate: Location
    key: Location | None = None
    client_authority: Location | None = None


class ClientTls(Strict):
    authority: Location | None = None
    server_name: Host | None = None
    certificate: Location | None = None
    key: Location | None = None


class NodeSettings(Strict):
    ae_title: AeTitle = "CEMNODE"
    host: Host = "127.0.0.1"
    port: Port = 11112
    data_dir: Location = Field(default=Path("data"), validate_default=True)
    database_url: Annotated[SecretStr, AfterValidator(_postgresql)] | None = None
    quiet_seconds: float = Field(default=120, ge=0, le=86_400)
    retry_hours: float = Field(default=72, gt=0)
    retention_days: float = Field(default=30, gt=0, allow_inf_nan=True)
    log_format: Annotated[Literal["text", "json"], BeforeValidator(_lower_case)] = "text"
    tls: ServerTls | None = None


class Limits(Strict):
    object_megabytes: PositiveInt = 4000
    objects_per_study: PositiveInt = 2000
    associations: int = Field(default=32, ge=1, le=250)
    idle_seconds: float = Field(default=60, gt=0, le=86_400)
    decode_seconds: float = Field(default=20, gt=0, le=600)
    free_disk_megabytes: NonNegativeInt = 500
    workers: int = Field(default_factory=_usable_cores, ge=1, le=256)

    @property
    def object_bytes(self) -> int:
        return self.object_megabytes * 10**6


class Source(Strict):
    ae_title: AeTitle
    addresses: tuple[IPvAnyNetwork, ...] = ()


class Destination(Strict):
    name: str = Field(min_length=1, max_length=64)
    ae_title: AeTitle
    host: Host
    port: Port = Field(ge=1)
    outputs: tuple[Kind, ...] = Field(default=DEFAULT_OUTPUTS, min_length=1)
    tls: ClientTls | None = None


class ModelSettings(Strict):
    """Bundle folders; the released bundles where none is given."""

    detector: Location | None = None
    bpe: Location | None = None


class ResultSettings(Strict):
    heatmap_megabytes: float = Field(default=15, ge=4, le=500)


class Config(Strict):
    node: NodeSettings = Field(default={}, validate_default=True)
    sources: tuple[Source, ...] = ()
    destinations: tuple[Destination, ...] = ()
    rules: tuple[SiteRule, ...] = ()
    models: ModelSettings = ModelSettings()
    limits: Limits = Field(default_factory=Limits)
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
