"""Find the studies among files on disk."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from cemnode.errors import CemnodeError, StorageFault, UnreadableObject
from cemnode.pipeline.files import ImageFile
from cemnode.reports.kinds import OutputKind
from cemnode.study.roles import SiteRule

TABLE_FILE, STAMP_FILE = "breasts.csv", ".inputs"
OWN_FILE = re.compile(rf"result\.json|\.inputs|({'|'.join(OutputKind)})(-\d+)?\.(dcm|png)")

Reading = ImageFile | str  # or why the file was passed over

log = logging.getLogger(__name__)


def find_studies(
    paths: Sequence[Path],
    read: Callable[[list[Path]], Iterable[Reading]],
    out: Path | None = None,
) -> tuple[list[list[ImageFile]], dict[Path, str]]:
    """The files by study, and why each other file was passed over. `out` holds earlier results."""
    studies, unreadable, out = defaultdict(list), {}, out and out.resolve()
    files = [
        path
        for path in dict.fromkeys(file for start in paths for file in _walk(start))
        if not (path.parent.parent == out and OWN_FILE.fullmatch(path.name))
        if not (path.parent == out and path.name == TABLE_FILE)
    ]
    for path, reading in zip(files, read(files), strict=True):
        if isinstance(reading, str):
            unreadable[path] = reading
        else:
            studies[reading.header.study_uid].append(reading)
    return list(studies.values()), unreadable


def read_headers(paths: Iterable[Path], rules: Sequence[SiteRule]) -> Iterator[Reading]:
    for path in paths:
        try:
            yield ImageFile.read(path, rules)
        except (UnreadableObject, StorageFault) as error:
            yield str(error)


def _walk(start: Path) -> Iterator[Path]:
    if start.is_file():
        yield start.resolve()
        return
    if not start.is_dir():
        raise CemnodeError(f"{start} is not a file or folder")

    def report(error: OSError) -> None:
        log.warning("cannot list %s: %s", error.filename, error.strerror)

    visited = {start.resolve()}
    for folder, folders, names in os.walk(start, onerror=report, followlinks=True):
        # Cohorts are often folders of links, and links can loop.
        unseen = {Path(folder, name).resolve(): name for name in sorted(folders)}
        folders[:] = [name for target, name in unseen.items() if target not in visited]
        visited.update(unseen)
        paths = (Path(folder, name).resolve() for name in sorted(names))
        yield from (path for path in paths if path.is_file())
