"""TLS 1.2 or later, always with the peer's certificate verified when one is asked for."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager

from cemnode.config.peers import ClientTls, ServerTls
from cemnode.errors import ConfigError


def server_context(settings: ServerTls) -> ssl.SSLContext:
    with _naming_the_files(settings):
        context = ssl.create_default_context(
            ssl.Purpose.CLIENT_AUTH, cafile=settings.client_authority
        )
        _identify(context, settings)
    if settings.client_authority:
        context.verify_mode = ssl.CERT_REQUIRED
    return context


def client_context(settings: ClientTls) -> ssl.SSLContext:
    with _naming_the_files(settings):
        context = ssl.create_default_context(cafile=settings.authority)
        _identify(context, settings)
    return context


def describe(error: OSError) -> str:
    """A network error in a few words."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"TLS: the peer's certificate is not trusted ({error.verify_message})"
    if isinstance(error, ssl.SSLError):
        return "TLS: " + (getattr(error, "reason", None) or "failed").lower().replace("_", " ")
    return error.strerror or str(error)


def _identify(context: ssl.SSLContext, settings: ServerTls | ClientTls) -> None:
    if settings.certificate:
        # Without a password, OpenSSL would ask the terminal for an encrypted key's.
        context.load_cert_chain(settings.certificate, settings.key, password="")


@contextmanager
def _naming_the_files(settings: ServerTls | ClientTls) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        files = ", ".join(
            str(path) for path in settings.model_dump(exclude={"server_name"}).values() if path
        )
        raise ConfigError(
            f"cannot load {files} ({describe(error)}); they must be PEM files, "
            "with an unencrypted key that fits the certificate"
        ) from error
