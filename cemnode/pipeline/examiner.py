"""Have the workers hash and analyse the images of one study, decoding each as seldom as can be."""

import logging
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path

from cemnode.analysis.view import ImageAnalysis
from cemnode.errors import InternalError, WorkerDied
from cemnode.pipeline import tasks
from cemnode.pipeline.acceptance import Acceptance, accept, likeness_within, with_rivals
from cemnode.pipeline.files import ImageFile
from cemnode.pipeline.tasks import Examination
from cemnode.pipeline.workers import Workers
from cemnode.study.disputes import PixelDigest
from cemnode.study.grouping import MAX_CEM_IMAGES, Grouping, View
from cemnode.study.reasons import Reason, ReasonCode
from cemnode.study.roles import Role

log = logging.getLogger(__name__)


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
