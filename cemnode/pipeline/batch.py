"""Analyse studies from disk side by side, each into its own folder."""

import hashlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from cemnode import __version__
from cemnode.analysis.aggregate import failed
from cemnode.analysis.results import Status, StudyResult
from cemnode.config import Config
from cemnode.pipeline import tasks
from cemnode.pipeline.discovery import Reading, read_headers
from cemnode.pipeline.files import ImageFile
from cemnode.pipeline.result_folder import ForeignFile, ResultFolder, folder_name
from cemnode.pipeline.study import Pipeline, crashed
from cemnode.reports.kinds import OutputKind
from cemnode.reports.outputs import Output, OutputFailure

HEADERS_PER_TASK = 32


@dataclass(frozen=True)
class CohortRun:
    """One run over a cohort of studies. Without `out`, nothing is written."""

    config: Config
    pipeline: Pipeline
    out: Path | None
    kinds: frozenset[OutputKind]
    resume: bool
    unbuilt: dict[str, list[OutputFailure]] = field(default_factory=dict)  # by study UID

    def read_headers(self, paths: list[Path]) -> Iterator[Reading]:
        """In the order of `paths`. The workers read them if there are many."""
        if len(paths) <= HEADERS_PER_TASK:
            yield from read_headers(paths, self.config.rules)
            return
        parts = [paths[n : n + HEADERS_PER_TASK] for n in range(0, len(paths), HEADERS_PER_TASK)]
        submit = self.pipeline.workers.submit
        for future in [submit(tasks.headers, part, self.config.rules) for part in parts]:
            yield from future.result()

    def results(self, studies: Sequence[Sequence[ImageFile]]) -> Iterator[StudyResult]:
        """Analyse and write each of `studies`, and yield the results in that order."""
        pool = ThreadPoolExecutor(self.pipeline.workers.count + 1, "study")
        try:
            yield from pool.map(self._result, studies)
        finally:
            pool.shutdown(cancel_futures=True)

    def _result(self, files: Sequence[ImageFile]) -> StudyResult:
        uid = files[0].header.study_uid
        stamp = self._stamp(files)
        folder = ResultFolder(self.out / folder_name(uid)) if self.out else None
        if folder and self.resume and (earlier := folder.finished(stamp)):
            return earlier
        outputs: list[Output] = []
        failures: list[OutputFailure] = []
        try:
            analysis = self.pipeline.analyse(files)
            outputs = self.pipeline.build(analysis, self.kinds, on_failure=failures.append)
            result = analysis.result
        except Exception as error:  # one study must not end the batch
            result = crashed(uid, error)
        if failures:
            self.unbuilt[uid] = failures
        is_final = result.status in (Status.COMPLETE, Status.SKIPPED) and not failures
        try:
            if folder:
                folder.write(result, outputs, stamp if is_final else "")
        except ForeignFile as error:
            return failed(uid, str(error))
        return result

    @cached_property
    def _settings(self) -> str:
        config = self.config
        manifests = self.pipeline.models.manifests
        return repr((__version__, manifests, config.rules, config.results, sorted(self.kinds)))

    def _stamp(self, files: Sequence[ImageFile]) -> str:
        digest = hashlib.sha256(self._settings.encode())
        for path in sorted(file.path for file in files):
            with suppress(OSError):  # the analysis will say so
                state = path.stat()
                digest.update(repr((path, state.st_size, state.st_ctime_ns)).encode())
        return digest.hexdigest()
