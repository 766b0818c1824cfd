"""DICOM files as the pipeline sees them: a path and a parsed header."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from io import BufferedReader, BytesIO, FileIO
from pathlib import Path

from pydicom import Dataset
from pydicom.errors import InvalidDicomError
from pydicom.filereader import read_dataset, read_file_meta_info, read_partial
from pydicom.tag import BaseTag, Tag

from cemnode.errors import StorageFault, UnreadableObject
from cemnode.imaging.decode import MAX_FILE_BYTES
from cemnode.study.header import Header
from cemnode.study.reasons import Reason
from cemnode.study.roles import SiteRule

MAX_HEADER_BYTES = 16_000_000
MAX_HEADER_READS = 200_000  # two or three for each attribute
MAX_UID_LENGTH = 256  # the standard allows 64
_FIRST_UNREAD_GROUP = 0x3000  # from here on lie per-frame data, vendors' blobs and pixels


@dataclass(frozen=True)
class ImageFile:
    """A DICOM object of any kind that belongs to a study."""

    path: Path
    header: Header

    @classmethod
    def read(cls, path: Path, rules: Sequence[SiteRule] = ()) -> "ImageFile":
        """Raises `UnreadableObject`, or `StorageFault` if the disk is to blame."""
        attributes = read_attributes(path)
        header = Header.from_dataset(attributes, rules)
        # A file that ends in its Study Instance UID would invent a study.
        ends_early = max(attributes.keys(), default=0) <= Tag("StudyInstanceUID")
        if ends_early or not (header.study_uid and header.uid):
            raise UnreadableObject("no Study or SOP Instance UID: truncated, or not of a study")
        if max(len(header.study_uid), len(header.uid)) > MAX_UID_LENGTH:
            raise UnreadableObject(f"a UID is longer than {MAX_UID_LENGTH} characters")
        return cls(path, header)

    def with_header(self, header: Header) -> "ImageFile":
        """The same file, seen through another header."""
        return replace(self, header=header)

    def set_aside(self, reason: Reason) -> "ImageFile":
        """The same file, as one that has no say in its study."""
        return self.with_header(self.header.set_aside(reason))


def paths_by_uid(files: Iterable[ImageFile]) -> dict[str, list[Path]]:
    """The paths of each SOP Instance UID, of which there may be several."""
    copies: dict[str, list[Path]] = {}
    for file in files:
        copies.setdefault(file.header.uid, []).append(file.path)
    return copies


def read_attributes(path: Path) -> Dataset:
    """The header up to group 3000, within the limits. Raises as `ImageFile.read` does."""
    try:
        with _BoundedReader(FileIO(str(path))) as file:
            try:
                attributes: Dataset = read_partial(file, _is_past_header, "1 MB")
            except _Deflated:
                attributes = _read_deflated(file)
                attributes.file_meta = read_file_meta_info(path)
            file.check()  # the parser swallows some errors
    except UnreadableObject:
        raise
    except InvalidDicomError as error:
        raise UnreadableObject("not a DICOM file") from error
    except Exception as error:  # damaged files make the parser raise anything
        StorageFault.raise_for(error)
        raise UnreadableObject("the header cannot be read: it is damaged or truncated") from error
    vars(attributes)["filename"] = None  # values that were passed over stay unread
    return attributes


def _is_past_header(tag: BaseTag, *_: object) -> bool:
    return tag.group >= _FIRST_UNREAD_GROUP


def _read_deflated(file: "_BoundedReader") -> Dataset:
    """Keep only the start. The rest is measured, since a worker inflates it all to decode it."""
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    start = BytesIO()
    size = 0
    while not inflater.eof and (deflated := inflater.unconsumed_tail or file.read1()):
        size += len(inflated := inflater.decompress(deflated, 1_000_000))
        if size > MAX_FILE_BYTES:
            raise UnreadableObject(f"it inflates past the limit of {MAX_FILE_BYTES // 10**6} MB")
        if start.tell() <= MAX_HEADER_BYTES:
            start.write(inflated)
    start.seek(0)
    with _BoundedReader(start) as header:
        attributes = read_dataset(header, False, True, stop_when=_is_past_header)
        header.check()
    return attributes


class _Deflated(Exception):
    """pydicom asks for all the rest of a file only to inflate it at once, without a limit."""


class _BoundedReader(BufferedReader):
    """A header declares its own lengths, and the parser believes them."""

    bytes_asked = reads = 0

    def read(self, size: int | None = -1) -> bytes:
        self.reads += 1
        if size is None or size < 0:
            raise _Deflated
        if size > MAX_HEADER_BYTES:
            raise EOFError
        data = super().read(size)
        self.bytes_asked += len(data)
        self.check()
        return data

    def check(self) -> None:
        if self.bytes_asked > MAX_HEADER_BYTES or self.reads > MAX_HEADER_READS:
            raise UnreadableObject("the header is past the limit of 16 MB or 60,000 attributes")
