"""Files that survive a power cut, under names that no sender chose."""

import os
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4


@dataclass(frozen=True)
class Spool:
    root: Path

    def write(self, *parts: bytes | memoryview) -> str:
        """Returns the name to index. Nothing refers to the file until then, so no rename."""
        token = uuid4().hex
        name = f"{token[:2]}/{token}.dcm"
        path = self.path(name)
        for folder in (self.root, path.parent):
            if not folder.exists():
                folder.mkdir(mode=0o700, exist_ok=True)
                _sync_folder(folder.parent)
        try:
            with open(path, "xb", opener=lambda p, flags: os.open(p, flags, 0o600)) as file:
                file.writelines(parts)
                file.flush()
                os.fsync(file.fileno())
            _sync_folder(path.parent)
        except OSError:
            self.remove(name)
            raise
        return name

    def path(self, name: str) -> Path:
        return self.root / name

    def remove(self, name: str) -> None:
        self.path(name).unlink(missing_ok=True)


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
