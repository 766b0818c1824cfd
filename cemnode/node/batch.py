"""Analyse files on disk, and write one folder per study."""

import hashlib
import logging
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from cemnode.analysis.results import StudyResult
from cemnode.errors import CemnodeError, StorageFault, UnreadableObject
from cemnode.node.files import ImageFile
from cemnode.node.pipeline import Pipeline, crashed
from cemnode.reports.kinds import OutputKind
from cemnode.reports.outputs import Output
from cemnode.reports.preview import as_png
from cemnode.study.roles import SiteRule

_OWN_FILE = re.compile(rf"result\.json|({'|'.join(OutputKind)})(-\d+)?\.(dcm|png)")

log = logging.getLogger(__name__)


def find_studies(
    paths: Sequence[Path], rules: Sequence[SiteRule], out: Path | None = None
) -> tuple[list[list[ImageFile]], dict[Path, str]]:
    """The files by study, and why each other file was passed over."""
    studies, unreadable, out = defaultdict(list), {}, out and out.resolve()
    for path in dict.fromkeys(file for start in paths for file in _walk(start)):
        if path.parent.parent == out and _OWN_FILE.fullmatch(path.name):
            continue
        try:
            file = ImageFile.read(path, rules)
            studies[file.header.study_uid].append(file)
        except (UnreadableObject, StorageFault) as error:
            unreadable[path] = str(error)
    return list(studies.values()), unreadable


def analyse_into(
    out: Path, files: Sequence[ImageFile], pipeline: Pipeline, kinds: Collection[OutputKind]
) -> StudyResult:
    uid = files[0].header.study_uid
    try:
        analysis = pipeline.analyse(files)
        result, outputs = analysis.result, pipeline.outputs(analysis, kinds)
    except Exception as error:  # one study must not end the batch
        result, outputs = crashed(uid, error), []
    write_folder(out / folder_name(uid), result, outputs)
    return result


def write_folder(folder: Path, result: StudyResult, outputs: Sequence[Output]) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Outputs of an earlier run must not stand beside a result that contradicts them.
    for stale in folder.iterdir():
        if _OWN_FILE.fullmatch(stale.name):
            stale.unlink()
    for output in outputs:
        (folder / f"{output.name}.dcm").write_bytes(output.content)
        if output.kind is OutputKind.HEATMAP:
            (folder / f"{output.name}.png").write_bytes(as_png(output.content))
    (folder / "result.json").write_text(result.model_dump_json(indent=2) + "\n", encoding="utf-8")


def folder_name(study_uid: str) -> str:
    """The UID itself where it is one; anything else might be a path."""
    if re.fullmatch(r"[0-9][0-9.]{0,63}", study_uid):
        return study_uid
    return "study-" + hashlib.sha256(study_uid.encode(errors="replace")).hexdigest()[:24]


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
