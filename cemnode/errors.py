"""Failures with a message that a user can act on."""

import errno


class CemnodeError(Exception):
    """The root of every error that this project raises on purpose."""


class ConfigError(CemnodeError):
    """A configuration or recipe cannot be used."""


class BundleError(CemnodeError):
    """A model bundle is missing, damaged or of an unknown format."""


class UnusableImage(CemnodeError):
    """An image cannot be assessed. The message is the reason shown in reports."""


class UnreadableObject(CemnodeError):
    """A file or data set is not DICOM, or does not say which study it belongs to."""


class DeliveryError(CemnodeError):
    """A destination did not take an object."""


class ConnectionLost(DeliveryError):
    """Perhaps because of this object, so the others get a connection without it."""


class Unreachable(DeliveryError):
    """A destination takes nothing at present."""


class OutOfResources(CemnodeError):
    """An object is refused for a limit or a full disk."""


class UnknownStudy(CemnodeError):
    """The node has no study with the UID given as the argument."""

    def __str__(self) -> str:
        return f"the node has no study {self.args[0]!r}; if it was deleted, cemnode audit says so"


class InternalError(CemnodeError):
    """A bug, told by its type alone: a library's message may quote the patient's data."""

    @classmethod
    def of(cls, error: Exception) -> "InternalError":
        """The error that stands in for `error`."""
        return cls(f"an internal error occurred ({type(error).__name__})")


class WorkerDied(CemnodeError):
    """A task ended its process. The message is "crashed" or "took too long"."""


class TransientError(CemnodeError):
    """Trouble that is not the study's fault, and may pass."""


class WorkersUnavailable(TransientError):
    """No worker process can be had."""


class StorageFault(TransientError):
    """A file cannot be read or written, or is no longer as it was stored."""

    @classmethod
    def raise_for(cls, error: Exception) -> None:
        """Raise a `StorageFault` if a parser's `error` is the disk's fault."""
        # A garbled length makes the parser seek before the start, which is EINVAL.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise cls.of(error) from error

    @classmethod
    def of(cls, error: OSError) -> "StorageFault":
        """The fault that `error` shows, without the file's name."""
        return cls(f"a file cannot be read or written: {error.strerror}")
