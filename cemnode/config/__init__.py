"""The node's configuration."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    IPvAnyAddress,
    NonNegativeInt,
    PositiveInt,
    SecretStr,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from cemnode.config.environment import apply_environment
from cemnode.config.evaluation import EvaluationSettings, ShadowSettings
from cemnode.config.fields import AeTitle, Host, Location, Port, WithSecrets, lower_case
from cemnode.config.peers import Destination, OrthancSettings, ServerTls, Source
from cemnode.errors import ConfigError
from cemnode.reports.kinds import DEFAULT_OUTPUTS, OutputKind
from cemnode.settings_file import Strict, describe, read_settings
from cemnode.study.roles import SiteRule

LOOPBACK = "127.0.0.1"
LOOPBACK_NAMES = (LOOPBACK, "localhost", "::1")
CGROUPS = Path("/sys/fs/cgroup")
OWN_CGROUP = Path("/proc/self/cgroup")


def _postgresql(url: SecretStr) -> SecretStr:
    if not url.get_secret_value().startswith(("postgresql://", "postgres://", "postgresql+")):
        raise ValueError("must start with postgresql://; leave it out for SQLite")
    return url


def usable_cores() -> int:
    """The cores that this process may run on, or its CPU quota if that is less."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *(math.ceil(quota) for quota in _cpu_quotas())])


def _cpu_quotas() -> Iterator[float]:
    """In cores, of this process's control group and of those above it, in cgroup v2 or v1."""
    groups = [CGROUPS, CGROUPS / "cpu"]
    with suppress(OSError):
        for line in OWN_CGROUP.read_text().splitlines():
            own = Path(line.partition("/")[2])
            groups += [root / path for root in groups[:2] for path in (own, *own.parents)]
    for group in set(groups):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # no such file, or "max"
                text = " ".join((group / name).read_text() for name in names)
                quota, period = map(int, text.split())
                if quota > 0:
                    yield quota / period


def reachable(host: str) -> str:
    """The address at which this machine finds a server that listens on `host`."""
    return {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)


def is_remote(url: str) -> bool:
    """Whether the URL names another machine."""
    return urlsplit(url).hostname not in LOOPBACK_NAMES


class NodeSettings(WithSecrets):
    """The table `[node]`."""

    ae_title: AeTitle = "CEMNODE"
    host: Host = LOOPBACK
    port: Port = 11112
    data_dir: Location = Field(default=Path("data"), validate_default=True)
    database_url: Annotated[SecretStr, AfterValidator(_postgresql)] | None = None
    quiet_seconds: float = Field(default=120, ge=0, le=86_400)
    retry_hours: float = Field(default=72, gt=0)
    retention_days: float = Field(default=30, gt=0, allow_inf_nan=True)
    log_format: Annotated[Literal["text", "json"], BeforeValidator(lower_case)] = "text"
    tls: ServerTls | None = None

    @property
    def retry_seconds(self) -> float:
        """How long a failing delivery is retried."""
        return self.retry_hours * 3600


class Limits(Strict):
    """The table `[limits]`."""

    object_megabytes: PositiveInt = 4000
    objects_per_study: PositiveInt = 2000
    associations: int = Field(default=32, ge=1, le=250)
    idle_seconds: float = Field(default=60, gt=0, le=86_400)
    decode_seconds: float = Field(default=20, gt=0, le=600)
    free_disk_megabytes: NonNegativeInt = 500
    workers: int = Field(default_factory=lambda: min(usable_cores(), 8), ge=1, le=256)

    @property
    def object_bytes(self) -> int:
        """The size of the largest object that is taken."""
        return self.object_megabytes * 10**6

    def is_low_disk(self, free_bytes: int) -> bool:
        """Whether objects must be refused with so much disk free."""
        return free_bytes < self.free_disk_megabytes * 1e6


class ConsoleSettings(WithSecrets):
    """The table `[console]`."""

    host: Host = LOOPBACK
    port: Port = 8080
    user: str = Field(default="admin", pattern=r"^[^:]+$")
    password: SecretStr = Field(min_length=8)
    allowed_hosts: tuple[Host, ...] = ()
    trusted_proxy: IPvAnyAddress | None = None
    idle_minutes: float = Field(default=30, gt=0, le=1440)
    session_hours: float = Field(default=12, gt=0, le=720)

    def url(self, port: int | None = None) -> str:
        """The console's address on this machine. `port` is the one it really got."""
        host = reachable(self.host)
        return f"http://{f'[{host}]' if ':' in host else host}:{port or self.port}"


class ModelSettings(Strict):
    """Bundle folders; the released bundles where none is given."""

    detector: Location | None = None
    bpe: Location | None = None


class ResultSettings(Strict):
    """The table `[results]`."""

    heatmap_megabytes: float = Field(default=15, ge=4, le=500)


class Config(Strict):
    """A whole configuration, as docs/configuration.md describes it."""

    node: NodeSettings = Field(default={}, validate_default=True)
    sources: tuple[Source, ...] = ()
    destinations: tuple[Destination, ...] = ()
    rules: tuple[SiteRule, ...] = ()
    models: ModelSettings = ModelSettings()
    results: ResultSettings = ResultSettings()
    limits: Limits = Field(default_factory=Limits)
    console: ConsoleSettings | None = None
    orthanc: OrthancSettings | None = None
    evaluation: EvaluationSettings | None = None

    @model_validator(mode="after")
    def _distinct_destinations(self) -> Self:
        if len({destination.name for destination in self.destinations}) < len(self.destinations):
            raise ValueError("destinations: two have the same name")
        return self

    @model_validator(mode="after")
    def _distinct_ports(self) -> Self:
        if self.console and self.console.port == self.node.port != 0:
            hosts = {self.console.host, self.node.host}
            if len(hosts) == 1 or "0.0.0.0" in hosts:
                raise ValueError("console.port: the node has the same port")
        return self

    def require_evaluation(self) -> EvaluationSettings:
        """The table `[evaluation]`, for a command that needs it. Raises `ConfigError`."""
        if self.evaluation is None:
            raise ConfigError("the node keeps no exams; add [evaluation] to its configuration")
        return self.evaluation

    def bundles_of(self, shadow: ShadowSettings) -> tuple[Path | None, Path | None]:
        """The shadow's detector and BPE bundle, with the node's own for one that it lacks."""
        return shadow.detector or self.models.detector, shadow.bpe or self.models.bpe

    def destinations_named(self, name: str) -> list[Destination]:
        """All of them if `name` is empty."""
        if chosen := [to for to in self.destinations if name in ("", to.name)]:
            return chosen
        raise ConfigError(
            f"there is no destination {name!r}" if name else "there is no destination"
        )

    @property
    def outputs(self) -> set[OutputKind]:
        """The kinds that any destination takes."""
        return {kind for d in self.destinations for kind in d.outputs} or set(DEFAULT_OUTPUTS)


def every_core(config: Config) -> Config:
    """For batch work, unless `workers` is set."""
    if "workers" in config.limits.model_fields_set:
        return config
    limits = config.limits.model_copy(update={"workers": usable_cores()})
    return config.model_copy(update={"limits": limits})


def read_config(path: Path | None) -> Config:
    """Without a file, the defaults."""
    if path is None:
        return Config()
    values = read_settings(path, TypeAdapter(dict[str, object]))
    variables = apply_environment(values, os.environ)
    try:
        return Config.model_validate(values, context={"folder": path.resolve().parent})
    except ValidationError as error:
        origin = f"{path} with {', '.join(variables)}" if variables else path
        raise ConfigError(f"{origin}: {describe(error)}") from None
