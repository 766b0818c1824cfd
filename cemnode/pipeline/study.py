"""From the files of one study to its result and outputs. Every command goes through here."""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from cemnode.analysis.aggregate import aggregate, failed
from cemnode.analysis.lesions import find_lesions
from cemnode.analysis.models import Models
from cemnode.analysis.results import StudyResult
from cemnode.analysis.view import ImageAnalysis, ViewAnalysis
from cemnode.config import Config
from cemnode.errors import CemnodeError, InternalError, UnusableImage, WorkerDied
from cemnode.imaging.frame import Picture
from cemnode.pipeline import tasks
from cemnode.pipeline.acceptance import Acceptance, choose_subject, with_notes_applied
from cemnode.pipeline.building import Built, T, gathered, sources_of
from cemnode.pipeline.examiner import EarlyAnalyses, Examiner
from cemnode.pipeline.files import ImageFile
from cemnode.pipeline.workers import Workers
from cemnode.reports.kinds import Issued, OutputKind
from cemnode.reports.outputs import Output, OutputFailure
from cemnode.reports.render.close_ups import frames_around_marks
from cemnode.reports.report import Contents
from cemnode.study.disputes import PixelDigest
from cemnode.study.grouping import Grouping, Omission, group_study

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StudyAnalysis:
    """A study's result, with all that its outputs are built from."""

    files: Sequence[ImageFile]  # in order of arrival, with the rejected ones set aside
    acceptance: Acceptance
    grouping: Grouping
    views: Sequence[ViewAnalysis]
    result: StudyResult
    pixels: Mapping[str, str]  # the digest of each image that the models read, by UID

    @property
    def subject(self) -> ImageFile:
        """The image of a reportable study whose patient and order the outputs take."""
        return choose_subject(self.files)


class Pipeline:
    """The models and the worker processes that run them. Several threads may use it at once."""

    def __init__(self, models: Models, workers: Workers, heatmap_megabytes: float) -> None:
        self.models = models
        self.workers = workers
        self._heatmap_megabytes = heatmap_megabytes
        self.early = EarlyAnalyses(workers)

    def group(self, files: Sequence[ImageFile]) -> Grouping:
        """Group by the headers alone, in which a repeat under a new UID is a view of its own."""
        return group_study(
            [file.header for file in files], self.models.channels, self.models.unassessable
        )

    def begin(self, file: ImageFile) -> None:
        """Start on an image that is a view by itself, while the rest of its study is on its way."""
        if self.group([file]).views:
            self.early.begin(file)

    def analyse(self, files: Sequence[ImageFile]) -> StudyAnalysis:
        """The result of one study, whose `files` are in order of arrival.

        Raises `TransientError` for what is not the study's fault.
        """
        files = with_notes_applied(files)
        examiner = Examiner(self.workers, self.models.channels, self.early.of(files))
        acceptance = examiner.compare(files, self.group(files))
        grouping = self.group(acceptance.files)

        analysed = []
        failures = []
        for view, outcome in examiner.analyse(grouping.views, acceptance):
            if isinstance(outcome, ImageAnalysis):
                analysed.append((view, outcome))
            else:
                failures.append(Omission(view.label, view.recombined, outcome))
        views, lesions = find_lesions(self.models.fused(analysed))
        results = [view.result for view in views]
        study_uid = files[0].header.study_uid
        result = aggregate(study_uid, grouping, results, lesions, failures, self.models)
        pixels = {
            uid: digest.exact
            for uid, (best, *_) in acceptance.readable.items()
            if best.header.role in self.models.channels
            if (digest := acceptance.copies[best.path].digest)
        }
        return StudyAnalysis(files, acceptance, grouping, views, result, pixels)

    def digests(self, files: Sequence[ImageFile]) -> Mapping[Path, PixelDigest | None]:
        """Hash the pixels of `files`; None for those that cannot be decoded."""
        return Examiner(self.workers, self.models.channels, {}).hash(files)

    def build(
        self,
        analysis: StudyAnalysis,
        kinds: Collection[OutputKind],
        version: int = 1,
        predecessors: Sequence[Issued] = (),
        on_failure: Callable[[OutputFailure], None] = lambda _: None,
    ) -> list[Output]:
        """The DICOM outputs; none for a study that is not reportable.

        A kind that cannot be built is logged and passed to `on_failure`.
        """
        if not (kinds and analysis.result.is_reportable):
            return []
        outputs, failures = self.build_with(tasks.build, analysis, kinds, version, predecessors)
        for failure in failures:
            on_failure(failure)
        return outputs

    def build_with(
        self,
        task: Callable[[tasks.WorkerState, tasks.BuildJob], Built[T]],
        analysis: StudyAnalysis,
        kinds: Collection[OutputKind],
        version: int,
        predecessors: Sequence[Issued],
        discard: Callable[[T], None] = lambda _: None,
    ) -> Built[T]:
        """Run `task` for the report and for the other kinds, side by side. See `gathered`."""
        futures = []
        for part in ({OutputKind.SR}.intersection(kinds), set(kinds) - {OutputKind.SR}):
            if part:
                job = self.build_job(analysis, part, version, predecessors)
                futures.append((part, self.workers.submit(task, job)))
        return gathered(futures, discard)

    def build_job(
        self,
        analysis: StudyAnalysis,
        kinds: Collection[OutputKind],
        version: int,
        predecessors: Sequence[Issued],
    ) -> tasks.BuildJob:
        """What a worker needs to build the outputs of a reportable study."""
        result = analysis.result
        close_ups = self._close_ups(analysis) if OutputKind.HEATMAP in kinds else {}
        contents = Contents(
            result, analysis.views, version, predecessors, self._heatmap_megabytes, close_ups
        )
        sources = sources_of(result, analysis.grouping, analysis.acceptance.files)
        return tasks.BuildJob(contents, sources, analysis.subject.path, kinds)

    def _close_ups(self, analysis: StudyAnalysis) -> dict[str, list[Picture]]:
        """Those of the marked views' REC and LE images, by UID.

        Each image is a task of its own. They run side by side, and an LE image that ends its
        decoder, having never been read before, costs no more than its close-ups.
        """
        readable = analysis.acceptance.readable
        futures = {
            uid: self.workers.submit(tasks.close_ups, readable[uid][0], frames_around_marks(view))
            for view in analysis.views
            for uid in (view.result.recombined_uid, view.result.low_energy_uid)
            if view.result.marks and uid
        }
        close_ups = {}
        for uid, future in futures.items():
            try:
                close_ups[uid] = future.result()
            except (UnusableImage, WorkerDied, InternalError) as error:
                log.warning("image %r gets no close-up: %s", uid, error)
        return close_ups


@contextmanager
def open_pipeline(config: Config, builds: bool = True) -> Iterator[Pipeline]:
    """A pipeline for batch work, with worker processes of its own that end with the context."""
    with closing(Workers(config.limits.workers)) as workers:
        models = Models.read(config.models.detector, config.models.bpe)
        yield start_pipeline(config, workers, models.one_pass_at_a_time(), builds)


def start_pipeline(
    config: Config, workers: Workers, models: Models, builds: bool = True
) -> Pipeline:
    """Load `models` into `workers`, and highdicom if it `builds` outputs. Raises `BundleError`."""
    workers.start(tasks.WorkerState(config.limits.decode_seconds, models, builds))
    return Pipeline(models, workers, config.results.heatmap_megabytes)


def crashed(study_uid: str, error: Exception) -> StudyResult:
    """Log an error that nothing foresaw, and give the result that stands in for the study's."""
    log.error("study %r could not be processed", study_uid, exc_info=error)
    if isinstance(error, WorkerDied):
        return failed(study_uid, f"building its outputs {error}")
    return failed(
        study_uid, str(error if isinstance(error, CemnodeError) else InternalError.of(error))
    )
