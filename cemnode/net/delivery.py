"""What C-STORE and STOW-RS delivery share: the interface, the faults, and how long to wait."""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from enum import Enum, auto
from pathlib import Path
from ssl import SSLCertVerificationError, SSLError
from typing import Protocol, Self

from cemnode.errors import ConnectionLost, Unreachable
from cemnode.net.tls import describe

ECHO_SECONDS = 30  # somebody is waiting for the outcome
STALL_SECONDS = 60  # in which an upload makes no progress; a slow one may take any time
FIRST_ANSWER_SECONDS = 120
LONGEST_ANSWER_SECONDS = 960

# An object never changes under its UID, so a destination that has the UID has the object.
ALREADY_STORED = (
    0x0111,  # Duplicate SOP Instance, PS3.7 annex C
    0xB00E,  # 45070, from Azure
)

Send = Callable[[Path, str], None]  # stores a file of a SOP class, or raises `DeliveryError`


class Sender(Protocol):
    """Reaches one destination.

    Failures are `Unreachable`, or another `DeliveryError` when they may concern one object alone.
    """

    def connect(self, sop_classes: Collection[str]) -> AbstractContextManager[Send]:
        """Open a connection for objects of these classes."""

    def refused_classes(self, sop_classes: Collection[str]) -> set[str]:
        """Try the destination without storing anything. Returns the classes that it refuses."""

    def interrupt(self) -> None:
        """From another thread, end whatever would keep the process from exiting."""


class Fault(Enum):
    """Why a destination takes nothing, as far as that decides what an operator should do."""

    NO_CONNECTION = auto()
    UNTRUSTED_CERTIFICATE = auto()
    TLS_HANDSHAKE = auto()
    CALLING_TITLE = auto()
    CALLED_TITLE = auto()
    REJECTED = auto()
    NOT_DICOM = auto()
    UNAUTHORIZED = auto()
    FORBIDDEN = auto()
    NOT_DICOMWEB = auto()
    BUSY = auto()


class DestinationFault(Unreachable):
    """An unreachable destination, with the kind of its fault."""

    def __init__(self, fault: Fault, message: str) -> None:
        super().__init__(message)
        self.fault = fault

    @classmethod
    def of(cls, error: OSError, address: str) -> Self:
        """The fault that an error in connecting to `address` stands for."""
        fault = Fault.NO_CONNECTION
        if isinstance(error, SSLCertVerificationError):
            fault = Fault.UNTRUSTED_CERTIFICATE
        elif isinstance(error, SSLError):
            fault = Fault.TLS_HANDSHAKE
        return cls(fault, f"cannot reach {address}: {describe(error)}")


class AnswerTimeout:
    """How long to wait for a destination's answer to an object that has been sent.

    A destination slower than a fixed timeout would store the same object again and again. So the
    timeout doubles whenever it runs out, and falls back once an answer comes promptly.
    """

    def __init__(self) -> None:
        self._seconds: float = FIRST_ANSWER_SECONDS

    @contextmanager
    def attempt(self) -> Iterator[float]:
        """Yield the seconds to wait for one object. No answer is told by `ConnectionLost`."""
        began = time.monotonic()
        try:
            yield self._seconds
        except ConnectionLost:
            if time.monotonic() - began >= self._seconds:
                self._seconds = min(2 * self._seconds, LONGEST_ANSWER_SECONDS)
            raise
        if time.monotonic() - began < FIRST_ANSWER_SECONDS:
            self._seconds = FIRST_ANSWER_SECONDS
