"""From the files of one study to its result and outputs. Every command goes through here."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from cemnode.analysis.aggregate import aggregate, failed
from cemnode.analysis.models import Models
from cemnode.analysis.results import StudyResult
from cemnode.analysis.view import ImageAnalysis, ViewAnalysis
from cemnode.config import Config
from cemnode.errors import (
    CemnodeError,
    InternalError,
    UnusableImage,
    WorkerDied,
    WorkersUnavailable,
)
from cemnode.pipeline import tasks
from cemnode.pipeline.files import ImageFile, paths_by_uid
from cemnode.pipeline.workers import Workers
from cemnode.reports.kinds import Issued, OutputKind
from cemnode.reports.outputs import Output
from cemnode.reports.report import Contents
from cemnode.study.grouping import Grouping, Omission, View, group_study
from cemnode.study.reasons import Reason, ReasonCode

MAX_BEGUN = 64  # views; each holds half a megabyte until its study is analysed
BEGUN_SECONDS = 600  # after which one gives way, as another process may have taken its study

T = TypeVar("T")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StudyAnalysis:
    files: Sequence[ImageFile]
    grouping: Grouping
    views: Sequence[ViewAnalysis]
    result: StudyResult

    @property
    def is_reportable(self) -> bool:
        """Views that were not assessed are reported too: silence could pass for "no finding"."""
        return bool(self.result.views or self.result.not_assessed)


class Pipeline:
    def __init__(self, models: Models, workers: Workers, heatmap_megabytes: float) -> None:
        self.models, self.workers, self._heatmap_megabytes = models, workers, heatmap_megabytes
        self._begun: dict[Path, tuple[float, Future[ImageAnalysis]]] = {}
        self._lock = threading.Lock()

    def group(self, files: Sequence[ImageFile]) -> Grouping:
        return group_study([file.header for file in files], self.models.channels)

    def begin(self, file: ImageFile) -> None:
        """Start on an image that is a view by itself, while the rest of its study is on its way."""
        now = time.monotonic()
        for view in self.group([file]).views:
            with self._lock, suppress(WorkersUnavailable):
                self._begun = {p: b for p, b in self._begun.items() if now - b[0] < BEGUN_SECONDS}
                if len(self._begun) < MAX_BEGUN:
                    self._begun[file.path] = now, self._submit(view, paths_by_uid([file]))

    def forget(self, path: Path) -> Future[ImageAnalysis] | None:
        """Drop the early analysis of this file. Returns it, if there was one."""
        with self._lock:
            return self._begun.pop(path, (0, None))[1]

    def analyse(self, files: Sequence[ImageFile]) -> StudyAnalysis:
        """The result of one study. Raises `TransientError` for what is not the study's fault."""
        grouping = self.group(files)
        copies = paths_by_uid(files)
        begun = {file.path: self.forget(file.path) for file in files}

        def start(view: View) -> Future[ImageAnalysis]:
            first, *others = copies[view.recombined.uid]
            early = None if others else begun[first]
            return early or self._submit(view, copies)

        futures = [start(view) for view in grouping.views]
        outcomes = [
            (view, _outcome(view, future))
            for view, future in zip(grouping.views, futures, strict=True)
        ]
        analysed = [(view, each) for view, each in outcomes if isinstance(each, ImageAnalysis)]
        failures = [each for _, each in outcomes if isinstance(each, Omission)]
        views = self.models.fused(analysed)
        results = [view.result for view in views]
        result = aggregate(files[0].header.study_uid, grouping, results, failures, self.models)
        return StudyAnalysis(files, grouping, views, result)

    def build(
        self,
        analysis: StudyAnalysis,
        kinds: Collection[OutputKind],
        version: int = 1,
        predecessors: Sequence[Issued] = (),
    ) -> list[Output]:
        """The DICOM outputs; none for a study that is not reportable."""
        if not (kinds and analysis.is_reportable):
            return []
        job = self.build_job(analysis, kinds, version, predecessors)
        return self.workers.submit(tasks.build, job).result()

    def outputs(
        self,
        analysis: StudyAnalysis,
        kinds: Collection[OutputKind],
        keep: Callable[[Iterator[Output]], list[T]],
        version: int = 1,
        predecessors: Sequence[Issued] = (),
    ) -> list[T]:
        """What `keep` makes of the outputs of `build`."""
        return keep(iter(self.build(analysis, kinds, version, predecessors)))

    def build_job(
        self,
        analysis: StudyAnalysis,
        kinds: Collection[OutputKind],
        version: int,
        predecessors: Sequence[Issued],
    ) -> tasks.BuildJob:
        """What a worker needs to build the outputs of a reportable study."""
        result = analysis.result
        uids = [view.recombined_uid for view in result.views]
        uids += [omitted.uid for omitted in result.not_assessed]
        uids += [view.low_energy_uid for view in result.views if view.low_energy_uid]
        # Of several copies, a whole one comes last and wins.
        files = {f.header.uid: f for f in sorted(analysis.files, key=lambda f: f.header.shape)}
        contents = Contents(result, analysis.views, version, predecessors, self._heatmap_megabytes)
        return tasks.BuildJob(contents, [files[uid] for uid in uids], kinds)

    def _submit(self, view: View, copies: dict[str, list[Path]]) -> Future[ImageAnalysis]:
        return self.workers.submit(tasks.analyse_image, view.recombined, view.low_energy, copies)

    def pixels_differ(self, first: Path, second: Path) -> bool:
        try:
            return self.workers.submit(tasks.pixels_differ, first, second).result()
        except (WorkerDied, InternalError):
            return True  # the two cannot be shown to be one image


@contextmanager
def open_pipeline(config: Config) -> Iterator[Pipeline]:
    with closing(Workers(config.limits.workers)) as workers:
        yield start_pipeline(config, workers)


def start_pipeline(config: Config, workers: Workers) -> Pipeline:
    models = Models.read(config.models.detector, config.models.bpe)
    workers.start(tasks.WorkerState(config.limits.decode_seconds, models))
    return Pipeline(models, workers, config.results.heatmap_megabytes)


def crashed(study_uid: str, error: Exception) -> StudyResult:
    """Log an error that nothing foresaw, and give the result that stands in for the study's."""
    log.error("study %r could not be processed", study_uid, exc_info=error)
    if isinstance(error, WorkerDied):
        return failed(study_uid, f"building its outputs {error}")
    return failed(
        study_uid, str(error if isinstance(error, CemnodeError) else InternalError.of(error))
    )


def _outcome(view: View, future: Future[ImageAnalysis]) -> ImageAnalysis | Omission:
    try:
        return future.result()
    except WorkerDied as death:
        log.warning("a worker %s twice on image %r", death, view.recombined.uid)
        reason = Reason(ReasonCode.ANALYSIS_FAILED, (f"its decoding or analysis {death}",))
    except InternalError as error:
        reason = Reason(ReasonCode.ANALYSIS_FAILED, (str(error),))
    except UnusableImage as error:
        reason = Reason(ReasonCode.UNUSABLE_IMAGE, (str(error),))
    return Omission(view.label, view.recombined, reason)
