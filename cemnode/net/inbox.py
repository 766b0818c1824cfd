"""What the receiver needs of whoever takes the objects."""

from dataclasses import dataclass
from typing import Protocol


@dataclass(eq=False)
class Peer:
    """One connection."""

    address: str
    calling: str = ""
    called: str = ""


class Upload(Protocol):
    """One object on its way in, as the bytes of a DICOM file."""

    def write(self, data: bytes | memoryview) -> None:
        """Raises `OutOfResources`."""

    def finish(self) -> None:
        """Return only once the object is safe: it is acknowledged next."""

    def discard(self) -> None:
        """Called last for every upload, finished or not."""


class Inbox(Protocol):
    def begin(self, peer: Peer) -> Upload: ...

    def refused_object(self, peer: Peer, reason: str) -> None: ...

    def turned_away(self, peer: Peer, reason: str) -> None: ...

    def ended(self, peer: Peer) -> None: ...
