"""TLS 1.2 or later, always with the peer's certificate verified when one is asked for."""

import ssl
from pathlib import Path

from cemnode.config.peers import ClientTls, ServerTls
from cemnode.errors import ConfigError

# Python's defaults changed in 3.13. With these, any certificate in a chain can be the authority,
# and there is no VERIFY_X509_STRICT, which refuses home-made authorities that lack an extension.
VERIFY_FLAGS = ssl.VERIFY_X509_TRUSTED_FIRST | ssl.VERIFY_X509_PARTIAL_CHAIN


def server_context(settings: ServerTls) -> ssl.SSLContext:
    """The context to listen with. Raises `ConfigError` if a file cannot be loaded."""
    context = _context(ssl.Purpose.CLIENT_AUTH, settings.client_authority, settings)
    if settings.client_authority:
        context.verify_mode = ssl.CERT_REQUIRED
    return context


def client_context(settings: ClientTls) -> ssl.SSLContext:
    """The context to connect with. Raises `ConfigError` if a file cannot be loaded."""
    return _context(ssl.Purpose.SERVER_AUTH, settings.authority, settings)


def describe(error: OSError) -> str:
    """A network error in a few words."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"TLS: the peer's certificate is not trusted ({error.verify_message})"
    if isinstance(error, ssl.SSLError):
        return "TLS: " + (getattr(error, "reason", None) or "failed").lower().replace("_", " ")
    return error.strerror or str(error)


def _context(
    purpose: ssl.Purpose, authority: Path | None, settings: ServerTls | ClientTls
) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(purpose, cafile=authority)
        if settings.certificate:
            # Without a password, OpenSSL would ask the terminal for an encrypted key's.
            context.load_cert_chain(settings.certificate, settings.key, password="")
    except OSError as error:
        files = ", ".join(
            str(path) for path in settings.model_dump(exclude={"server_name"}).values() if path
        )
        raise ConfigError(
            f"cannot load {files} ({describe(error)}); they must be PEM files, "
            "with an unencrypted key that fits the certificate"
        ) from error
    context.verify_flags = VERIFY_FLAGS
    return context
