"""Have the workers hash and analyse the images of one study, decoding each as seldom as can be."""

import logging
import threading
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cemnode.analysis.view import ImageAnalysis
from cemnode.errors import InternalError, WorkerDied, WorkersUnavailable
from cemnode.pipeline import tasks
from cemnode.pipeline.acceptance import Acceptance, accept, likeness_within, with_rivals
from cemnode.pipeline.files import ImageFile
from cemnode.pipeline.tasks import Examination
from cemnode.pipeline.workers import Workers
from cemnode.study.disputes import PixelDigest
from cemnode.study.grouping import MAX_CEM_IMAGES, Grouping, View
from cemnode.study.reasons import Reason, ReasonCode
from cemnode.study.roles import Role

MAX_EARLY = 64  # images; each holds half a megabyte
EARLY_SECONDS = 600  # after which one gives way, as another process may have taken its study

log = logging.getLogger(__name__)


@dataclass
class _Early:
    began: float
    future: Future[Examination]
    was_used: bool = False


class EarlyAnalyses:
    """Analyses that began on arrival, by the path of a file that never changes.

    They are kept while there is room, so that a late object does not cost its study another run
    of the networks.
    """

    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._entries: dict[Path, _Early] = {}
        self._lock = threading.Lock()

    def __contains__(self, path: Path) -> bool:
        return path in self._entries

    def begin(self, file: ImageFile) -> None:
        """Start on a REC image, unless too many others still wait for their studies."""
        now = time.monotonic()
        with self._lock, suppress(WorkersUnavailable):
            entries = {p: e for p, e in self._entries.items() if now - e.began < EARLY_SECONDS}
            used = [path for path, entry in entries.items() if entry.was_used]
            if used and len(entries) >= MAX_EARLY:
                del entries[used[0]]
            self._entries = entries
            if len(entries) < MAX_EARLY:
                entries[file.path] = _Early(now, self._workers.submit(tasks.examine, file, None))

    def of(self, files: Iterable[ImageFile]) -> dict[Path, Future[Examination]]:
        """Those of `files`. One that broke down is handed out once, and then gets a new try."""
        futures = {}
        with self._lock:
            for path in (file.path for file in files if file.path in self._entries):
                entry = self._entries[path]
                if entry.was_used and entry.future.done() and entry.future.exception():
                    del self._entries[path]
                else:
                    entry.was_used = True
                    futures[path] = entry.future
        return futures

    def forget(self, path: Path) -> None:
        """Drop the analysis of a file that is not kept."""
        with self._lock:
            self._entries.pop(path, None)


class Examiner:
    """The work on one study. `begun` are the analyses that started on arrival, by REC file."""

    def __init__(
        self,
        workers: Workers,
        channels: Collection[Role],
        begun: Mapping[Path, Future[Examination]],
    ) -> None:
        self._workers = workers
        self._channels = channels
        self._examinations: dict[Path, tuple[ImageFile | None, Future[Examination]]]
        self._examinations = {path: (None, future) for path, future in begun.items()}
        self._digests: dict[Path, PixelDigest | None] = {}

    def compare(self, files: Sequence[ImageFile], by_headers: Grouping) -> Acceptance:
        """Accept `files` by their pixels. The views of `by_headers` are analysed in the same pass.

        Images that no model reads are hashed only if they may be repeats, or belong to an
        exposure that is disputed.
        """
        images = [file for file in files if file.header.is_cem]
        if len({file.header.uid for file in images}) > MAX_CEM_IMAGES:
            return accept(files, {})
        latest = {file.header.uid: [file] for file in images}
        for view in by_headers.views:
            self._start(latest[view.recombined.uid][0], self._partner(view, latest))
        read = [
            f for f in images if f.header.role in self._channels and not f.header.for_processing
        ]
        self.hash([*read, *with_rivals(images)])
        acceptance = accept(files, likeness_within(self._digests, files, self._channels))
        if not acceptance.is_disputed:
            return acceptance
        self.hash(images)
        return accept(files, likeness_within(self._digests, files, list(Role)))

    def hash(self, files: Iterable[ImageFile]) -> Mapping[Path, PixelDigest | None]:
        """The digests of `files` and of all hashed before; None for what cannot be decoded."""
        paths = dict.fromkeys(file.path for file in files if file.path not in self._digests)
        futures = {
            path: self._workers.submit(tasks.digest, path)
            for path in paths
            if path not in self._examinations
        }
        for path in paths:
            try:
                if path in futures:
                    self._digests[path] = futures[path].result()
                else:
                    self._digests[path] = self._examinations[path][1].result().digest
            except (WorkerDied, InternalError):
                self._digests[path] = None
        return self._digests

    def analyse(
        self, views: Sequence[View], acceptance: Acceptance
    ) -> Iterator[tuple[View, ImageAnalysis | Reason]]:
        """Each view with the analysis of its best usable copy, or why it has none."""
        readable = acceptance.readable
        for view in views:
            self._start(readable[view.recombined.uid][0], self._partner(view, readable))
        for view in views:
            best, *others = readable[view.recombined.uid]
            partner = self._partner(view, readable)
            outcomes = (self._outcome(file, partner) for file in (best, *others))
            usable = next((each for each in outcomes if isinstance(each, ImageAnalysis)), None)
            yield view, usable or self._outcome(best, partner)

    def _partner(self, view: View, files: Mapping[str, Sequence[ImageFile]]) -> ImageFile | None:
        is_read = Role.LOW_ENERGY in self._channels
        return files[view.low_energy.uid][0] if is_read and view.low_energy else None

    def _start(self, image: ImageFile, partner: ImageFile | None) -> Future[Examination]:
        if image.path not in self._examinations or self._examinations[image.path][0] != partner:
            future = self._workers.submit(tasks.examine, image, partner)
            self._examinations[image.path] = partner, future
        return self._examinations[image.path][1]

    def _outcome(self, image: ImageFile, partner: ImageFile | None) -> ImageAnalysis | Reason:
        try:
            return self._start(image, partner).result().outcome
        except WorkerDied as death:
            log.warning("a worker %s twice on image %r", death, image.header.uid)
            return Reason(ReasonCode.ANALYSIS_FAILED, (f"its decoding or analysis {death}",))
        except InternalError as error:
            return Reason(ReasonCode.ANALYSIS_FAILED, (str(error),))
