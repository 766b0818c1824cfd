"""Analyse a stored study, and conclude what that calls for."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from sqlalchemy.exc import SQLAlchemyError

from cemnode.analysis.results import Status, StudyResult
from cemnode.config import Config
from cemnode.errors import CemnodeError, StorageFault, TransientError
from cemnode.pipeline.study import Pipeline, StudyAnalysis, crashed
from cemnode.service.evaluation.drafting import Drafter
from cemnode.service.metrics import Failure, Metrics, Stage
from cemnode.service.scheduler import has_waited_enough
from cemnode.service.stored_files import StoredFiles
from cemnode.service.versions.issuing import Issuer
from cemnode.service.versions.planning import Plan, plan_versions
from cemnode.service.versions.situation import Situation, situation_of
from cemnode.store.data_folder import Store
from cemnode.store.evaluation.keeping import ExamChange
from cemnode.store.sql.database import CommitInDoubt
from cemnode.store.sql.tables import Request, Study
from cemnode.store.states import State
from cemnode.store.studies import Conclusion

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Processor:
    """Takes one study from its rows to its conclusion."""

    config: Config
    data: Store
    pipeline: Pipeline
    files: StoredFiles
    metrics: Metrics
    wake_couriers: Callable[[], None]

    @cached_property
    def drafter(self) -> Drafter:
        """Says what each conclusion means for the study's exam."""
        may_add = self.config.evaluation is not None
        return Drafter(self.pipeline.models, self.data.images.spool, may_add)

    def may_be_ready(self, study: Study) -> bool:
        """Whether to analyse a study before its quiet period is over. If not, that is recorded.

        One with a result is always analysed at once, since its outbox is stopped until then.
        """
        try:
            if _has_result(study) or self.pipeline.group(self.files.of(study)).has_standard_views:
                return True
        except CemnodeError:
            return True  # waiting will not mend it, and processing records the reason
        self.data.studies.keep_waiting(study)
        return False

    def process(self, study: Study) -> None:
        """Conclude the study, or leave it waiting. Raises `TransientError` and database errors."""
        try:
            self._process(study, self._analyse(study))
        except (TransientError, SQLAlchemyError):
            raise
        except Exception as error:  # one study must not hold up the queue
            self.give_up(study, crashed(study.uid, error))

    def give_up(self, study: Study, failure: StudyResult) -> None:
        """Record that the study could not be analysed. What was issued is still shown."""
        exam = self._failed_exam(study, failure) if self.drafter.may_add else None
        conclusion = Conclusion(State.FAILED, failure, exam=exam, is_verified=False)
        if (current := self.data.studies.history(study).current) and current.result:
            conclusion = replace(conclusion, result=current.result, note=failure.reasons[0])
        self._conclude(study, conclusion)

    def _failed_exam(self, study: Study, failure: StudyResult) -> ExamChange | None:
        for image in self.data.images.of(study):
            with suppress(CemnodeError):
                if image.is_cem and (file := self.files.intact(image)):
                    return self.drafter.failure(file, failure)
        return None

    def _analyse(self, study: Study) -> StudyAnalysis | None:
        try:
            with self.metrics.timing(Stage.ANALYSE):
                files = self.files.of(study, verify=True)
                return self.pipeline.analyse(files) if files else None
        except StorageFault:
            if study.request == Request.WITHDRAW:  # which needs no image
                return None
            raise

    def _process(self, study: Study, analysis: StudyAnalysis | None) -> None:
        history = self.data.studies.history(study)
        rejections = self.data.disputes.rejections(study)
        situation = situation_of(study, analysis, history, rejections, self.config)
        plan = plan_versions(situation)
        copies = self.files.compared(analysis)
        if analysis and not self._is_time(study, analysis, plan):
            self.data.studies.keep_waiting(study, copies)
            return

        issuer = Issuer(self.config, self.pipeline, self.data.outbox.spool, study, situation)
        try:
            if plan.withdrawals or plan.result:
                with self.metrics.timing(Stage.BUILD):
                    issuer.carry_out(plan)
            state, result = _what_to_show(study, analysis, situation, plan)
            candidate = situation.candidate
            exam = None
            if self.drafter.may_add or self.data.exams.has(study.uid):
                version = issuer.versions[-1].number if plan.result else 0
                exam = self.drafter.change(analysis, situation, plan, version)
            conclusion = Conclusion(
                state,
                result,
                note="; ".join(filter(None, [plan.note, *map(str, issuer.failures)])),
                versions=issuer.versions,
                deliveries=issuer.deliveries,
                lifted=issuer.lifted,
                copies=copies,
                listing=candidate.analysis.subject.header.listing if candidate else None,
                exam=exam,
            )
            if not self._conclude(study, conclusion):
                issuer.discard()
        except CommitInDoubt:
            raise  # the files stay, since the commit may have gone through
        except Exception:
            issuer.discard()
            raise
        self.metrics.failure(Failure.OUTPUT_NOT_BUILT, len(issuer.failures))

    def _is_time(self, study: Study, analysis: StudyAnalysis, plan: Plan) -> bool:
        """A new result waits for the rest of its study, or of a correction. Nothing else does."""
        if not plan.result or has_waited_enough(study, self.config.node.quiet_seconds):
            return True
        grouping = analysis.grouping
        # A late LE usually has its REC right behind it, which is no cause for two new versions.
        expects_more = _has_result(study) and any(o.may_complete for o in grouping.not_assessed)
        return grouping.has_standard_views and not (expects_more or analysis.acceptance.is_disputed)

    def _conclude(self, study: Study, conclusion: Conclusion) -> bool:
        if not self.data.studies.conclude(study, conclusion):
            log.info("study %r changed meanwhile, or another process was quicker", study.uid)
            return False
        self.wake_couriers()
        if result := conclusion.result:
            self.metrics.concluded(result.status)
            self.metrics.failure(Failure.VIEW_NOT_ASSESSED, len(result.not_assessed))
        log.info("study %r: %s", study.uid, conclusion)
        return True


def _has_result(study: Study) -> bool:
    return study.status not in (None, State.SKIPPED)


def _what_to_show(
    study: Study, analysis: StudyAnalysis | None, situation: Situation, plan: Plan
) -> tuple[State, StudyResult | None]:
    """Findings are only ever shown as they were issued."""
    if plan.result:
        return State.of(plan.result.analysis.result), plan.result.analysis.result
    reasons = ("no object is left",)
    result = StudyResult(study_instance_uid=study.uid, status=Status.SKIPPED, reasons=reasons)
    result = analysis.result if analysis else result
    without_findings = None if situation.candidate else result
    if analysis and analysis.grouping.refusal:
        return State.FAILED, result
    if plan.withdrawals or plan.stays_withdrawn:
        return State.WITHDRAWN, without_findings
    if (current := situation.history.current) and current.result:
        return State.of(current.result), current.result
    return State.of(result), without_findings
