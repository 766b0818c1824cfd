"""Kinds of value that several tables of the configuration have."""

from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from cemnode.settings_file import Strict

SECRET_KEYS = ("password", "token", "database_url")


def lower_case(value: object) -> str:
    """A word of a setting, which may be typed in any letter case."""
    return str(value).strip().lower()


def _ae_title(title: str) -> str:
    title = title.strip()
    if not (0 < len(title) <= 16 and title.isascii() and title.isprintable() and "\\" not in title):
        raise ValueError("an AE title has 1 to 16 ASCII characters and no backslash")
    return title


def _host(host: str) -> str:
    try:
        host.encode("idna")  # as a socket will
    except UnicodeError:
        raise ValueError("not a host name or an IP address") from None
    return host


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    return (info.context or {}).get("folder", Path()) / path.expanduser()


def _web_address(url: str) -> str:
    parts = urlsplit(url.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("a URL starts with http:// or https:// and names a host")
    if "@" in parts.netloc or parts.query:  # URLs are logged
        raise ValueError("a URL holds no credentials and no query; use user and password, or token")
    return parts.geturl().rstrip("/")


AeTitle = Annotated[str, AfterValidator(_ae_title)]
# As text, so that "104" is a port and true is not.
Port = Annotated[int, Field(ge=0, le=65535), BeforeValidator(str)]
Host = Annotated[str, Field(min_length=1), AfterValidator(_host)]
Location = Annotated[Path, AfterValidator(_beside_the_file)]
Url = Annotated[str, AfterValidator(_web_address)]


class WithSecrets(Strict):
    """A table in which `password_file` names a file that holds `password`, and so on."""

    @model_validator(mode="before")
    @classmethod
    def _read_secret_files(cls, values: Any, info: ValidationInfo) -> Any:
        if not isinstance(values, dict):
            return values
        values = dict(values)
        for key in (k for k in SECRET_KEYS if k in cls.model_fields and f"{k}_file" in values):
            if key in values:
                raise ValueError(f"give {key} or {key}_file, not both")
            path = _beside_the_file(Path(str(values.pop(f"{key}_file"))), info)
            try:
                values[key] = path.read_text(encoding="utf-8-sig").strip()
            except OSError as error:
                raise ValueError(f"{key}_file: cannot read {path}: {error.strerror}") from error
            except UnicodeDecodeError:
                raise ValueError(f"{key}_file: {path} is not UTF-8 text") from None
        return values
