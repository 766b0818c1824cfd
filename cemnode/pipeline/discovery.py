"""Find the studies among files on disk."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

from cemnode.errors import CemnodeError, StorageFault, UnreadableObject
from cemnode.pipeline.files import ImageFile
from cemnode.pipeline.result_folder import ResultFolder
from cemnode.study.roles import SiteRule

TABLE_FILE = "breasts.csv"

Reading = ImageFile | str  # or why the file was passed over

log = logging.getLogger(__name__)


def find_studies(
    paths: Sequence[Path],
    read: Callable[[list[Path]], Iterable[Reading]],
    out: Path | None = None,
) -> tuple[list[list[ImageFile]], dict[Path, str]]:
    """The files by study, and why each other file was passed over. `out` holds earlier results."""
    out = out and out.resolve()
    own_files = cache(lambda folder: ResultFolder(folder).own_files())
    files = [
        path
        for path in dict.fromkeys(file for start in paths for file in _walk(start))
        if not (path.parent.parent == out and path.name in own_files(path.parent))
        if not (path.parent == out and path.name == TABLE_FILE)
    ]
    studies = defaultdict(list)
    unreadable = {}
    for path, reading in zip(files, read(files), strict=True):
        if isinstance(reading, str):
            unreadable[path] = reading
        else:
            studies[reading.header.study_uid].append(reading)
    return list(studies.values()), unreadable


def read_headers(paths: Iterable[Path], rules: Sequence[SiteRule]) -> Iterator[Reading]:
    """Each file with its header, or why it cannot be used."""
    for path in paths:
        try:
            yield ImageFile.read(path, rules)
        except (UnreadableObject, StorageFault) as error:
            yield str(error)


def _walk(start: Path) -> Iterator[Path]:
    if not start.is_dir():
        if not (start.is_file() or start.is_symlink()):
            raise CemnodeError(f"{start} is not a file or folder")
        yield _target(start)
        return

    def report(error: OSError) -> None:
        log.warning("cannot list %s: %s", error.filename, error.strerror)

    visited = {start.resolve()}
    for folder, folders, names in os.walk(start, onerror=report, followlinks=True):
        # Cohorts are often folders of links, and links can loop.
        unseen = {_target(Path(folder, name)): name for name in sorted(folders)}
        folders[:] = [name for target, name in unseen.items() if target not in visited]
        visited.update(unseen)
        paths = (Path(folder, name) for name in sorted(names))
        # A link that leads nowhere is named as unreadable. A pipe or a device is never opened.
        yield from (_target(p) for p in paths if os.path.isfile(p) or not os.path.exists(p))  # noqa: PTH110, PTH113


def _target(path: Path) -> Path:
    """Unlike `Path.resolve`, this takes a link that loops."""
    return Path(os.path.realpath(path))
