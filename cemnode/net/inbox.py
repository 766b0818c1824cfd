"""How a received data set becomes a file, and what the receiver needs of whoever keeps it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO
from typing import Protocol

from pydicom.dataset import FileMetaDataset
from pydicom.filereader import data_element_generator
from pynetdicom.dsutils import encode_file_meta

from cemnode.errors import UnreadableObject

HEAD_BYTES = 1 << 16  # of a data set, within which any file meta elements must end
_FILE_META_GROUP = b"\x02\x00"


@dataclass(eq=False)
class Peer:
    """One connection. Its AE titles are empty until it has asked for an association."""

    address: str
    calling: str = ""
    called: str = ""


class Upload(Protocol):
    """One object on its way in, as the bytes of a DICOM file."""

    def write(self, data: bytes | memoryview) -> None:
        """Append to the file. Raises `OutOfResources`."""

    def finish(self) -> None:
        """Return only once the object is safe: it is acknowledged next."""

    def discard(self) -> None:
        """Called last for every upload, finished or not."""


class Inbox(Protocol):
    """Keeps what is received. Each association calls it from threads of its own."""

    def begin(self, peer: Peer) -> Upload:
        """Make room for an object whose first bytes have come. Raises `OutOfResources`."""

    def refused_object(self, peer: Peer, reason: str) -> None:
        """Note that an object got a failure status."""

    def turned_away(self, peer: Peer, reason: str) -> None:
        """Note that an association or a TLS handshake was refused."""

    def ended(self, peer: Peer) -> None:
        """Note that an association is over, in whatever way."""


class Stream(BytesIO):
    """Stands where pynetdicom collects a data set, and writes it to an upload as a DICOM file.

    The first write calls `file_meta` and `begin`. An error waits for `finish`, since the sender
    listens for a status only after its last byte.
    """

    def __init__(
        self, begin: Callable[[], Upload], file_meta: Callable[[], FileMetaDataset], limit: int
    ) -> None:
        self._begin = begin
        self._file_meta = file_meta
        self._limit = limit
        self._upload: Upload | None = None
        self._head: bytearray | None = bytearray()  # None once it is written
        self._error: Exception | None = None
        self.size = 0

    @property
    def is_open(self) -> bool:
        """Whether it has an upload that is neither finished nor discarded."""
        return self._upload is not None

    def write(self, data: bytes | memoryview) -> int:  # type: ignore[override]
        """Take the next part. Raises `ConnectionError` past `limit` bytes in all."""
        self.size += len(data)
        if self.size > self._limit:
            raise ConnectionError("the object has no end")
        if not self._error:
            try:
                self._append(data)
            except Exception as error:
                self._error = error
                self.discard()
        return len(data)

    def finish(self) -> None:
        """Return once the object is safe, or raise why it is not."""
        try:
            if not self._upload:
                raise self._error or UnreadableObject("the request has no data set")
            self._write_head(self._upload)
            self._upload.finish()
        finally:
            self.discard()

    def discard(self) -> None:
        """Let go of the upload. It may be called again."""
        if upload := self._upload:
            self._upload = None
            upload.discard()

    def _append(self, data: bytes | memoryview) -> None:
        if not self._upload:
            meta = encode_file_meta(self._file_meta())
            self._upload = self._begin()
            self._upload.write(bytes(128) + b"DICM" + meta)
        if self._head is None:
            self._upload.write(data)
            return
        self._head += data
        if len(self._head) >= HEAD_BYTES:
            self._write_head(self._upload)

    def _write_head(self, upload: Upload) -> None:
        if self._head is not None:
            head = bytes(self._head)
            self._head = None
            upload.write(head[_file_meta_length(head[:HEAD_BYTES]) :])


def _file_meta_length(head: bytes) -> int:
    """How many bytes of group 0002 a data set starts with, which it should not.

    In the file they would continue the node's own, and could replace the negotiated syntax.
    """
    if not head.startswith(_FILE_META_GROUP):
        return 0
    file = BytesIO(head)
    with suppress(Exception):  # damaged elements make the parser raise anything
        # It tells implicit from explicit VR for each element.
        for _ in data_element_generator(file, is_implicit_VR=False, is_little_endian=True):
            next_group = head[file.tell() : file.tell() + 2]
            if len(next_group) == 2 and next_group != _FILE_META_GROUP:
                return file.tell()
    raise UnreadableObject("the data set starts with damaged elements of group 0002")
