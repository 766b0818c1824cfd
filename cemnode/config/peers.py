"""The settings of those whom the node talks to."""

from base64 import b64encode
from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    Field,
    IPvAnyNetwork,
    ModelWrapValidatorHandler,
    PrivateAttr,
    SecretStr,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from cemnode.config.fields import AeTitle, Host, Location, Port, Url, WithSecrets, lower_case
from cemnode.errors import ConfigError
from cemnode.reports.kinds import DEFAULT_OUTPUTS, OutputKind
from cemnode.settings_file import Strict, describe

Kind = Annotated[OutputKind, BeforeValidator(lower_case)]


class ServerTls(Strict):
    """The node's identity as a listener, and who must have signed its senders' certificates."""

    certificate: Location
    key: Location | None = None
    client_authority: Location | None = None


class ClientTls(Strict):
    """How to verify a destination, and the node's identity if the destination asks for one."""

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
    """A sender that is let in; from any address if none is listed."""

    ae_title: AeTitle
    addresses: tuple[IPvAnyNetwork, ...] = ()


class Credentials(WithSecrets):
    """What an HTTP server is shown: a user and password, a bearer token, or nothing."""

    user: str | None = None
    password: SecretStr | None = None
    token: SecretStr | None = None
    _secret_files: dict[str, Any] = PrivateAttr(default_factory=dict)
    _context: Any = None  # of validation: it holds the folder that paths start at

    @model_validator(mode="wrap")
    @classmethod
    def _remember_files(
        cls, values: Any, validate: ModelWrapValidatorHandler[Self], info: ValidationInfo
    ) -> Self:
        credentials = validate(values)
        if isinstance(values, dict):
            keys = values.keys() & {"password_file", "token_file"}
            credentials._secret_files = {key: values[key] for key in keys}
            credentials._context = info.context
        return credentials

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
        """The Authorization header, if any. A secret's file is read anew, as tokens expire.

        Raises `ConfigError` if that file has become unusable.
        """
        current = self._read_again() if self._secret_files else self
        if current.password:
            pair = f"{current.user}:{current.password.get_secret_value()}"
            return {"Authorization": f"Basic {b64encode(pair.encode()).decode()}"}
        if current.token:
            return {"Authorization": f"Bearer {current.token.get_secret_value()}"}
        return {}

    def _read_again(self) -> "Credentials":
        values = {"user": self.user, **self._secret_files}
        try:
            return Credentials.model_validate(values, context=self._context)
        except ValidationError as error:
            raise ConfigError(describe(error)) from None  # the cause would quote the secret


class Destination(Credentials):
    """Where results go: by C-STORE to an AE title, host and port, or by STOW-RS to a URL."""

    name: str = Field(min_length=1, max_length=64)
    ae_title: AeTitle = ""
    host: Host = ""
    port: Port = 0
    url: Url = ""
    outputs: tuple[Kind, ...] = Field(default=DEFAULT_OUTPUTS, min_length=1)
    rejection_notes: bool = False
    tls: ClientTls | None = None

    @model_validator(mode="after")
    def _one_protocol(self) -> Self:
        missing = [key for key in ("ae_title", "host", "port") if not getattr(self, key)]
        if not self.url and missing:
            raise ValueError(f"give {' and '.join(missing)}, or a DICOMweb url")
        if self.url and len(missing) < 3:
            raise ValueError("give a DICOMweb url, or ae_title, host and port; not both")
        if (self.password or self.token) and not self.url:
            raise ValueError("user, password and token are for a DICOMweb url")
        if self.tls and self.url.startswith("http:"):
            raise ValueError("with tls, the url must start with https://")
        return self

    @property
    def address(self) -> str:
        """Where it is, in words for an operator."""
        return self.url or f"{self.ae_title} at {self.host}:{self.port}"


class OrthancSettings(Credentials):
    """Orthanc's REST interface, and the node's name among its modalities."""

    url: Url = "http://127.0.0.1:8042"
    authority: Location | None = None
    modality: str = Field(default="cemnode", pattern=r"^[A-Za-z0-9_-]+$")
