"""Analyse studies from disk side by side, each into its own folder."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import ValidationError

from cemnode import __version__
from cemnode.analysis.results import Status, StudyResult
from cemnode.config import Config
from cemnode.pipeline import tasks
from cemnode.pipeline.discovery import OWN_FILE, STAMP_FILE, Reading, read_headers
from cemnode.pipeline.files import ImageFile
from cemnode.pipeline.study import Pipeline, crashed
from cemnode.reports.kinds import OutputKind
from cemnode.reports.outputs import Output
from cemnode.reports.render.preview import as_png

HEADERS_PER_TASK = 200


@dataclass(frozen=True)
class Batch:
    config: Config
    pipeline: Pipeline
    out: Path | None
    kinds: frozenset[OutputKind]
    resume: bool

    def read_headers(self, paths: list[Path]) -> Iterator[Reading]:
        if len(paths) <= HEADERS_PER_TASK:
            yield from read_headers(paths, self.config.rules)
            return
        parts = [paths[n : n + HEADERS_PER_TASK] for n in range(0, len(paths), HEADERS_PER_TASK)]
        submit = self.pipeline.workers.submit
        for future in [submit(tasks.headers, part, self.config.rules) for part in parts]:
            yield from future.result()

    def results(self, studies: Sequence[Sequence[ImageFile]]) -> Iterator[StudyResult]:
        """In the order of `studies`."""
        pool = ThreadPoolExecutor(self.pipeline.workers.count + 1, "study")
        try:
            yield from pool.map(self._result, studies)
        finally:
            pool.shutdown(cancel_futures=True)

    def _result(self, files: Sequence[ImageFile]) -> StudyResult:
        uid, stamp = files[0].header.study_uid, self._stamp(files)
        folder = self.out and self.out / folder_name(uid)
        if folder and self.resume and (earlier := _finished(folder, stamp)):
            return earlier
        try:
            analysis = self.pipeline.analyse(files)
            result, outputs = analysis.result, self.pipeline.build(analysis, self.kinds)
        except Exception as error:  # one study must not end the batch
            result, outputs = crashed(uid, error), []
        if folder:
            names = write_folder(folder, result, outputs)
            if result.status in (Status.COMPLETE, Status.SKIPPED):  # the others get another try
                (folder / STAMP_FILE).write_text("\n".join([stamp, *names]))
        return result

    @cached_property
    def _settings(self) -> str:
        config, manifests = self.config, self.pipeline.models.manifests
        return repr((__version__, manifests, config.rules, config.results, sorted(self.kinds)))

    def _stamp(self, files: Sequence[ImageFile]) -> str:
        digest = hashlib.sha256(self._settings.encode())
        for path in sorted(file.path for file in files):
            with suppress(OSError):  # the analysis will say so
                state = path.stat()
                digest.update(repr((path, state.st_size, state.st_ctime_ns)).encode())
        return digest.hexdigest()


def _finished(folder: Path, stamp: str) -> StudyResult | None:
    with suppress(OSError, ValueError, ValidationError):
        earlier, *names = (folder / STAMP_FILE).read_text().splitlines()
        if earlier == stamp and names and all((folder / name).exists() for name in names):
            return StudyResult.model_validate_json((folder / "result.json").read_bytes())
    return None


def write_folder(folder: Path, result: StudyResult, outputs: Sequence[Output]) -> list[str]:
    """Returns the names of the files."""
    files = {f"{output.name}.dcm": output.content for output in outputs}
    files |= {f"{o.name}.png": as_png(o.content) for o in outputs if o.kind is OutputKind.HEATMAP}
    files["result.json"] = result.model_dump_json(indent=2).encode() + b"\n"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Outputs of an earlier run must not stand beside a result that contradicts them.
    for stale in folder.iterdir():
        if OWN_FILE.fullmatch(stale.name):
            stale.unlink()
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return list(files)


def folder_name(study_uid: str) -> str:
    """The UID itself where it is one; anything else might be a path."""
    if re.fullmatch(r"[0-9][0-9.]{0,63}", study_uid):
        return study_uid
    return "study-" + hashlib.sha256(study_uid.encode(errors="replace")).hexdigest()[:24]
