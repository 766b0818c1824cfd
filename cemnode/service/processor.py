"""Analyse a stored study, and queue a new version of its result if that is due."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cemnode.config import Config
from cemnode.errors import CemnodeError, TransientError
from cemnode.pipeline.files import ImageFile
from cemnode.pipeline.study import Pipeline, crashed
from cemnode.service.metrics import Metrics
from cemnode.service.spooling import build_into_spool
from cemnode.service.versions import objection
from cemnode.store.data_folder import Store
from cemnode.store.history import History
from cemnode.store.outbox import deliveries_for
from cemnode.store.studies import Conclusion
from cemnode.store.tables import Image, OutputFile, Request, Study, Version
from cemnode.study.reasons import Reason, ReasonCode
from cemnode.study.roles import Role

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Processor:
    config: Config
    data: Store
    pipeline: Pipeline
    metrics: Metrics
    read: Callable[[Path], ImageFile]
    wake_couriers: Callable[[], None]

    def is_complete(self, study: Study) -> bool:
        try:
            grouping = self.pipeline.group(list(map(self._file, self.data.images.of(study))))
        except CemnodeError:
            return True  # waiting will not mend it, and processing records the reason
        # A late LE usually has its REC right behind it, which is no cause for two new versions.
        expects_more = study.status and any(view.may_complete for view in grouping.not_assessed)
        return grouping.has_standard_views and not expects_more

    def process(self, study: Study) -> None:
        """Raises `TransientError` for what is not the study's fault."""
        images, history = self.data.images.of(study), self.data.studies.history(study)
        try:
            conclusion = self._analyse(study, images, history)
        except TransientError:
            raise
        except Exception as error:  # one study must not hold up the queue
            conclusion = Conclusion(crashed(study.uid, error))
        self.conclude(study, conclusion)

    def conclude(self, study: Study, conclusion: Conclusion) -> None:
        """After a database error the files stay, since the commit may have gone through."""
        if not self.data.studies.conclude(study, conclusion):
            for row in conclusion.version.outputs if conclusion.version else []:
                self.data.outbox.spool.remove(row.file)
            log.info("study %r changed meanwhile, or another process was quicker", study.uid)
            return
        self.wake_couriers()
        self.metrics.concluded(conclusion.result.status)
        self.metrics.failure("view not assessed", len(conclusion.result.not_assessed))
        log.info("study %r: %s", study.uid, conclusion)

    def _analyse(self, study: Study, images: Sequence[Image], history: History) -> Conclusion:
        with self.metrics.timing("analyse"):
            analysis = self.pipeline.analyse(list(map(self._file, images)))
        result, number = analysis.result, history.version + 1
        if not analysis.is_reportable:
            return Conclusion(result, withhold_unsent=bool(analysis.grouping.refusal))
        note = objection(result, history, Role.LOW_ENERGY in self.pipeline.models.channels)
        if note is not None and study.request != Request.AGAIN:
            return Conclusion(result, note)
        with self.metrics.timing("build"):
            job = self.pipeline.build_job(analysis, self.config.outputs, number, history.issued)
            spool = self.data.outbox.spool
            kept = self.pipeline.workers.submit(build_into_spool, job, spool).result()
        rows = [OutputFile(**vars(identity), file=name) for identity, name in kept]
        version = Version(study_id=study.id, number=number, created_at=time.time(), outputs=rows)
        version.result = result.model_dump_json()
        return Conclusion(result, "", version, deliveries_for(rows, self.config.destinations))

    def _file(self, image: Image) -> ImageFile:
        file = self.read(self.data.images.spool.path(image.file))
        if image.held_for and file.header.is_cem:
            return replace(file, header=replace(file.header, reason=Reason(ReasonCode.SAME_UID)))
        return file
