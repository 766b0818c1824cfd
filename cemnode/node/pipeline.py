"""From the files of one study to its result and outputs. Every command goes through here."""

import logging
import os
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from cemnode.analysis.aggregate import aggregate, failed
from cemnode.analysis.models import Models, ViewAnalysis
from cemnode.analysis.results import StudyResult
from cemnode.config import Config
from cemnode.errors import UnusableImage
from cemnode.imaging.decode import read_raster
from cemnode.imaging.raster import Raster
from cemnode.node.files import ImageFile, read_attributes
from cemnode.reports.kinds import Issued, OutputKind
from cemnode.reports.outputs import Output, build_outputs
from cemnode.reports.report import Report
from cemnode.reports.source import repair
from cemnode.study.conflicts import SAME_UID
from cemnode.study.grouping import Grouping, Omission, View, group_study
from cemnode.study.header import Header

MAX_THREADS = 8
MAX_BEGUN = 32  # views; each holds half a megabyte until its study is analysed

Outcome = ViewAnalysis | Omission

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


@dataclass(frozen=True)
class Pipeline:
    models: Models
    pool: Executor
    heatmap_megabytes: float
    _begun: dict[Path, Future[Outcome]] = field(default_factory=dict)

    def group(self, files: Sequence[ImageFile]) -> Grouping:
        return group_study([file.header for file in files], self.models.channels)

    def begin(self, file: ImageFile) -> None:
        """Start on an image that is a view by itself, while the rest of its study is on its way."""
        if len(self._begun) < MAX_BEGUN:
            for view in self.group([file]).views:
                self._begun[file.path] = self.pool.submit(self._analyse_view, view, [file])

    def forget(self, path: Path) -> None:
        self._begun.pop(path, None)

    def analyse(self, files: Sequence[ImageFile]) -> StudyAnalysis:
        grouping = self.group(files)
        futures = [self._outcome(view, files) for view in grouping.views]
        for file in files:
            self.forget(file.path)
        outcomes = [
            _as_view(view, future.result())
            for view, future in zip(grouping.views, futures, strict=True)
        ]
        views = self.models.fused([each for each in outcomes if isinstance(each, ViewAnalysis)])
        failures = [outcome for outcome in outcomes if isinstance(outcome, Omission)]
        results = [view.result for view in views]
        result = aggregate(files[0].header.study_uid, grouping, results, failures, self.models)
        return StudyAnalysis(files, grouping, views, result)

    def outputs(
        self,
        analysis: StudyAnalysis,
        kinds: Collection[OutputKind],
        version: int = 1,
        predecessors: Sequence[Issued] = (),
    ) -> list[Output]:
        if not analysis.is_reportable:
            return []
        result = analysis.result
        uids = [view.recombined_uid for view in result.views]
        uids += [omitted.uid for omitted in result.not_assessed]
        uids += [view.low_energy_uid for view in result.views if view.low_energy_uid]
        # Of several copies, a whole one comes last and wins.
        files = {f.header.uid: f for f in sorted(analysis.files, key=lambda f: f.header.shape)}
        sources = {uid: repair(read_attributes(files[uid].path), files[uid].header) for uid in uids}
        report = Report(
            result,
            analysis.views,
            self.models,
            sources,
            version,
            predecessors,
            self.heatmap_megabytes,
        )
        return build_outputs(report, kinds)

    def _outcome(self, view: View, files: Sequence[ImageFile]) -> Future[Outcome]:
        first, *copies = (file for file in files if file.header.uid == view.recombined.uid)
        begun = None if copies else self._begun.get(first.path)
        return begun or self.pool.submit(self._analyse_view, view, files)

    def _analyse_view(self, view: View, files: Sequence[ImageFile]) -> Outcome:
        try:
            return self.models.analyse(view, lambda header: _read_pixels(header, files))
        except UnusableImage as error:
            return Omission(view.label, view.recombined, str(error))
        except Exception as error:  # one view must not take the others with it
            log.exception("the analysis of %s failed", view.recombined.uid)
            return Omission(view.label, view.recombined, _internal_error(error))


@contextmanager
def open_pipeline(config: Config) -> Iterator[Pipeline]:
    models = Models.load(config.models.detector, config.models.bpe)
    with ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_THREADS), "view") as pool:
        yield Pipeline(models, pool, config.results.heatmap_megabytes)


def crashed(study_uid: str, error: Exception) -> StudyResult:
    """Log an unexpected error, and give the result that stands in for the study's."""
    log.error("study %r could not be processed", study_uid, exc_info=error)
    return failed(study_uid, _internal_error(error))


def _internal_error(error: Exception) -> str:
    """The type alone: a library's message may quote the patient's data."""
    return f"an internal error occurred ({type(error).__name__})"


def _as_view(view: View, outcome: Outcome) -> Outcome:
    """A view that was begun early did not know its partners or its repeats."""
    if isinstance(outcome, Omission):
        return replace(outcome, label=view.label)
    return replace(outcome, view=view)


def _read_pixels(header: Header, files: Sequence[ImageFile]) -> Raster:
    """An image may have come more than once. The copies that can be read must agree."""
    first, problem = None, None
    for file in files:
        if file.header.uid != header.uid:
            continue
        try:
            raster = read_raster(file.path)
        except UnusableImage as error:
            problem = error
            continue
        if first and not np.array_equal(first.displayed(), raster.displayed()):
            raise UnusableImage(SAME_UID)
        first = first or raster
    if first is None:
        raise problem or UnusableImage("its file is gone")
    return first
