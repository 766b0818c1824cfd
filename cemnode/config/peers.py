"""The settings of those whom the node talks to."""

from base64 import b64encode
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, IPvAnyNetwork, SecretStr, model_validator

from cemnode.config.fields import AeTitle, Host, Location, Port, Url, WithSecrets, lower_case
from cemnode.reports.kinds import DEFAULT_OUTPUTS, OutputKind
from cemnode.settings_file import Strict

Kind = Annotated[OutputKind, BeforeValidator(lower_case)]


class ServerTls(Strict):
    certificate: Location
    key: Location | None = None
    client_authority: Location | None = None


class ClientTls(Strict):
    authority: Location | None = None
    server_name: Host | None = None
    certificate: Location | None = None
    key: Location | None = None

    @model_validator(mode="after")
    def _whole_identity(self) -> Self:
        if self.key and not self.certificate:
            raise ValueError("a key needs its certificate")
        return self


class Source(Strict):
    ae_title: AeTitle
    addresses: tuple[IPvAnyNetwork, ...] = ()


class Credentials(WithSecrets):
    user: str | None = None
    password: SecretStr | None = None
    token: SecretStr | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.user is None) != (self.password is None) or (self.user and self.token):
            raise ValueError("give user and password, or token")
        token = self.token.get_secret_value() if self.token else ""
        if not (token.isascii() and token.isprintable()):
            raise ValueError("a token is one line of ASCII")
        return self

    @property
    def headers(self) -> dict[str, str]:
        if self.password:
            pair = f"{self.user}:{self.password.get_secret_value()}"
            return {"Authorization": f"Basic {b64encode(pair.encode()).decode()}"}
        return {"Authorization": f"Bearer {self.token.get_secret_value()}"} if self.token else {}


class Destination(Credentials):
    name: str = Field(min_length=1, max_length=64)
    ae_title: AeTitle = ""
    host: Host = ""
    port: Port = 0
    url: Url = ""
    outputs: tuple[Kind, ...] = Field(default=DEFAULT_OUTPUTS, min_length=1)
    tls: ClientTls | None = None

    @model_validator(mode="after")
    def _one_protocol(self) -> Self:
        missing = [key for key in ("ae_title", "host", "port") if not getattr(self, key)]
        if not self.url and missing:
            raise ValueError(f"give {' and '.join(missing)}, or a DICOMweb url")
        if self.url and len(missing) < 3:
            raise ValueError("give a DICOMweb url, or ae_title, host and port; not both")
        if self.headers and not self.url:
            raise ValueError("user, password and token are for a DICOMweb url")
        if self.tls and self.url.startswith("http:"):
            raise ValueError("with tls, the url must start with https://")
        return self

    @property
    def address(self) -> str:
        return self.url or f"{self.ae_title} at {self.host}:{self.port}"


class OrthancSettings(Credentials):
    url: Url = "http://127.0.0.1:8042"
    authority: Location | None = None
    modality: str = Field(default="cemnode", pattern=r"^[A-Za-z0-9_-]+$")
