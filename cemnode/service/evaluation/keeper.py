"""Make crops and run shadows on a worker of their own, in the pauses of the live work."""

import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from cemnode.analysis.models import Models
from cemnode.config import Config
from cemnode.config.evaluation import EvaluationSettings
from cemnode.errors import (
    BundleError,
    CemnodeError,
    InternalError,
    StorageFault,
    UnreadableObject,
    UnusableImage,
    WorkerDied,
    WorkersUnavailable,
)
from cemnode.evaluation.crops import KeptView
from cemnode.pipeline import crops
from cemnode.pipeline.files import ImageFile
from cemnode.pipeline.workers import Workers
from cemnode.service.evaluation.drafting import kept_models
from cemnode.service.evaluation.shadows import Shadows, background_state
from cemnode.store.data_folder import Store
from cemnode.store.evaluation.backlog import CropJob
from cemnode.store.evaluation.rows import Source
from cemnode.study.roles import Role

POLL_SECONDS = 0.5
PATIENCE_SECONDS = 10  # with live work that has no pause, or a destination that is down

log = logging.getLogger(__name__)


@dataclass
class Keeper:
    """Works through the backlog, one exam a step. `is_busy` tells of live work in this process."""

    config: Config
    settings: EvaluationSettings
    data: Store
    workers: Workers
    is_busy: Callable[[], bool]
    _shadows: Shadows | None = field(default=None, init=False)
    _yielding_since: float | None = field(default=None, init=False)

    def step(self) -> float:
        """Do one exam's crops or shadows, if any are due. Returns the seconds until the next."""
        backlog = self.data.backlog
        try:
            shadows = self._shadows = self._shadows or self._start()
            job = backlog.next_crops()
            uid = job.study_uid if job else backlog.next_shadows()
            if uid is None:
                self._yielding_since = None
                return POLL_SECONDS
            if self._must_yield(uid):
                return POLL_SECONDS
            with self.data.leases.taking("evaluation") as taken:
                if not taken:
                    return POLL_SECONDS
                if job:
                    self._try_crops(job)
                else:
                    self._run_shadows(shadows, uid)
        except WorkersUnavailable:
            if not self.workers.is_closed:
                raise
        return 0

    def _start(self) -> Shadows:
        """A shadow that cannot be read is left out, so that it never stops the node."""
        models: dict[str, Models] = {}
        for shadow in self.settings.shadows:
            try:
                models[shadow.name] = Models.read(*self.config.bundles_of(shadow))
            except BundleError as error:
                log.error("the shadow %r is not run: %s", shadow.name, error)
        kept = {name: kept_models(each) for name, each in models.items()}
        self.data.backlog.register([model for pair in kept.values() for model in pair])
        self.workers.start(background_state(models))
        return Shadows(self.data.backlog, self.workers, kept)

    def _must_yield(self, study_uid: str) -> bool:
        if not (self.is_busy() or self.data.outbox.has_pending(study_uid)):
            self._yielding_since = None
            return False
        self._yielding_since = self._yielding_since or time.monotonic()
        return time.monotonic() - self._yielding_since < PATIENCE_SECONDS

    def _try_crops(self, job: CropJob) -> None:
        try:
            self._make_crops(job)
        except (OSError, StorageFault) as error:
            cause = StorageFault.of(error) if isinstance(error, OSError) else error
            log.warning("study %r: its crops will be tried again: %s", job.study_uid, cause)
            self.data.backlog.postpone(job)

    def _make_crops(self, job: CropJob) -> None:
        cuts = []
        for source in job.sources:
            try:
                cuts.append(self._cut(job, source))
            except (UnusableImage, UnreadableObject, WorkerDied, InternalError) as error:
                log.warning("study %r: %s has no crop: %s", job.study_uid, source.label, error)
        spool = self.data.backlog.spool
        files = iter(spool.write(content for _, contents in cuts for content in contents.values()))
        made = [(view, {role: next(files) for role in contents}) for view, contents in cuts]
        self.data.backlog.store_crops(job, made)

    def _cut(self, job: CropJob, source: Source) -> tuple[KeptView, Mapping[Role, bytes]]:
        spool = self.data.images.spool
        names = {Role.RECOMBINED: source.recombined, Role.LOW_ENERGY: source.low_energy}
        paths = {
            role: spool.path(name)
            for role, name in names.items()
            if name and name in job.files and spool.is_intact(job.files[name])
        }
        if Role.RECOMBINED not in paths:
            raise UnusableImage("its file is lost or damaged")
        header = ImageFile.read(paths[Role.RECOMBINED], self.config.rules).header
        header = replace(header, position=source.position)  # as its whole exposure has it
        pixels = self.settings.crop_pixels
        view, contents = self.workers.submit(
            crops.cut, source.label, header, paths, pixels
        ).result()
        if Role.LOW_ENERGY in contents:
            view = view.model_copy(update={"low_energy_uid": source.low_energy_uid})
        return view, contents

    def _run_shadows(self, shadows: Shadows, study_uid: str) -> None:
        if not (exam := self.data.exams.open(study_uid)):
            return
        for name in shadows.models:
            try:
                shadows.run(name, exam)
            except WorkersUnavailable:
                raise
            except CemnodeError as error:
                log.error("study %r: the shadow %r failed: %s", study_uid, name, error)
        self.data.backlog.end_shadows(study_uid, exam.views)
