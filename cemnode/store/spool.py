"""Files that survive a power cut, under names that no sender chose."""

import os
import shutil
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast
from uuid import uuid4

WRITE_BACK_BYTES = 1_000_000
_OWN_NAME = "[0-9a-f]" * 32  # no other file is ever listed, and so none is swept


class StoredFile(NamedTuple):
    """A file's name in its spool, and what tells whether it is still as it was written."""

    name: str
    size: int
    checksum: int | None  # CRC-32


@dataclass(frozen=True)
class Spool:
    """A folder of files that never change. Methods raise `OSError` unless they say otherwise."""

    root: Path
    suffix: str = ".dcm"

    @property
    def drafts(self) -> Path:
        """The folder of the files that are being written."""
        return self.root / "drafts"

    def write(self, contents: Iterable[bytes]) -> list[StoredFile]:
        """Store all of `contents` durably, or none."""
        with ExitStack() as stack:
            drafts = []
            for content in contents:  # the disk works on each while the next is made
                drafts.append(draft := Draft(self))
                stack.callback(draft.discard)
                draft.write(content)
            return self.keep(drafts)

    def keep(self, drafts: Sequence["Draft"]) -> list[StoredFile]:
        """Give all of `drafts` their place, or none."""
        # Each step is taken for all of them, which the disk then commits at once.
        names = [f"{draft.path.name[:2]}/{draft.path.name}{self.suffix}" for draft in drafts]
        paths = list(map(self.path, names))
        for draft in drafts:
            draft.seal()
        try:
            for draft, path in zip(drafts, paths, strict=True):
                path.parent.mkdir(mode=0o700, exist_ok=True)
                draft.path.rename(path)
            for folder in (*(path.parent for path in paths), self.root):
                _sync_folder(folder)
        except OSError:
            for name in names:
                self.remove(name)
            raise
        return [StoredFile(n, d.size, d.checksum) for n, d in zip(names, drafts, strict=True)]

    def path(self, name: str) -> Path:
        """Where a file is."""
        return self.root / name

    def is_intact(self, stored: StoredFile, read: bool = True) -> bool:
        """Whether the file is there with its size and, if it is to be `read`, its checksum."""
        path = self.path(stored.name)
        try:
            if not 0 < path.stat().st_size == stored.size:
                return False
            if not read or stored.checksum is None:
                return True
            checksum = 0
            with path.open("rb") as file:
                while chunk := file.read(WRITE_BACK_BYTES):
                    checksum = _crc32(chunk, checksum)
        except FileNotFoundError:
            return False
        return checksum == stored.checksum

    def remove(self, name: str) -> None:
        """Delete a file, if it is there."""
        self.path(name).unlink(missing_ok=True)

    def names(self, older_than: float = 0) -> Iterator[str]:
        """The files that were written more than so many seconds ago."""
        for path in _aged(self.root.glob(f"??/{_OWN_NAME}{self.suffix}"), older_than):
            yield f"{path.parent.name}/{path.name}"

    def remove_drafts(self, older_than: float) -> None:
        """Delete the drafts that nothing has been added to for so many seconds."""
        for path in _aged(self.drafts.glob(_OWN_NAME), older_than):
            path.unlink(missing_ok=True)

    def free_bytes(self) -> int:
        """The room left on its disk."""
        return shutil.disk_usage(self.root if self.root.exists() else self.root.parent).free


class Draft:
    """A file that is being written. It gets its place in the spool only when it is whole."""

    def __init__(self, spool: Spool) -> None:
        _make_folder(spool.root)
        _make_folder(spool.drafts)
        self.path = spool.drafts / uuid4().hex
        self.size = 0
        self.checksum = 0
        self._file = _open_private(self.path)
        self._handed_over = 0

    def write(self, data: bytes | memoryview) -> None:
        """Append `data`."""
        self.size += self._file.write(data)
        self.checksum = _crc32(data, self.checksum)
        if self.size - self._handed_over >= WRITE_BACK_BYTES and hasattr(os, "posix_fadvise"):
            # Linux starts writing these pages out and keeps them, so `seal` has less to wait for.
            os.posix_fadvise(self._file.fileno(), self._handed_over, 0, os.POSIX_FADV_DONTNEED)
            self._handed_over = self.size

    def seal(self) -> None:
        """Close the file once it is on the disk."""
        _sync_and_close(self._file)

    def discard(self) -> None:
        """Delete the file, unless it was kept."""
        with suppress(OSError):  # closing flushes, which a full disk refuses
            self._file.close()
        self.path.unlink(missing_ok=True)


def write_durably(path: Path, content: bytes) -> None:
    """Write a private file, and return once it would survive a power cut."""
    file = _open_private(path)
    file.write(content)
    _sync_and_close(file)
    _sync_folder(path.parent)


def _open_private(path: Path) -> BinaryIO:
    return open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600))


def _sync_and_close(file: BinaryIO) -> None:
    with file:
        file.flush()
        os.fsync(file.fileno())


def _make_folder(folder: Path) -> None:
    if not folder.exists():
        folder.mkdir(mode=0o700, exist_ok=True)
        _sync_folder(folder.parent)


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _aged(paths: Iterator[Path], seconds: float) -> Iterator[Path]:
    limit = time.time() - seconds
    for path in paths:
        with suppress(FileNotFoundError):
            if not seconds or path.stat().st_mtime < limit:
                yield path


def _crc32(data: bytes | memoryview, start: int) -> int:
    """The same as zlib's, in an eighth of the time."""
    from imagecodecs import deflate_crc32  # loads numpy, which few commands need

    return deflate_crc32(cast(bytes, data), start)  # any buffer will do
