"""Write into a folder that may hold the user's own files, and replace none of those."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from cemtrain.errors import DataError

LEDGER_FILE = ".cemtrain"  # the SHA-256 of every file that was written here, one to a line


class OutputFolder:
    """A file may be replaced only if it still is as a command wrote it.

    With `is_private`, only their owner can read the files, even in a folder that others can open.
    """

    def __init__(self, path: Path, is_private: bool = False) -> None:
        self.path = path
        self._is_private = is_private
        ledger = path / LEDGER_FILE
        self._written = set(ledger.read_text().split()) if ledger.is_file() else set()

    def check(self, names: Iterable[str]) -> None:
        """Raise `DataError` if one of these files is there and may not be replaced."""
        for path in (self.path / name for name in names):
            if os.path.lexists(path) and not self._is_own(path):
                raise DataError(
                    f"cemtrain will not replace {path}, which it did not write or which was "
                    "changed since; delete it, or use another --out"
                )

    def write(self, files: Mapping[str, bytes]) -> None:
        """Write the files by their relative names, or raise `DataError` before writing any."""
        self.check(files)
        for name, content in files.items():
            path = self.path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            digest = hashlib.sha256(content).hexdigest()
            if digest not in self._written:
                self._written.add(digest)
                with (self.path / LEDGER_FILE).open("a") as ledger:
                    print(digest, file=ledger)
            if self._is_private:
                path.unlink(missing_ok=True)
                path.touch(mode=0o600)
            path.write_bytes(content)

    def _is_own(self, path: Path) -> bool:
        if path.is_symlink() or not path.is_file():
            return False
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() in self._written
