"""Which studies wait for analysis, and what was concluded from them."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from cemnode.analysis.results import StudyResult
from cemnode.errors import CemnodeError
from cemnode.reports.kinds import NoteKind, WithdrawalCause
from cemnode.store.audit import Action, record
from cemnode.store.disputes import describe, reassess
from cemnode.store.evaluation.keeping import ExamChange, Keeping
from cemnode.store.evaluation.rows import locked_exam
from cemnode.store.history import History, history_of, is_silenced, memory_of
from cemnode.store.spool import Spool
from cemnode.store.sql.database import Database
from cemnode.store.sql.evaluation_tables import ExamRow, Silence
from cemnode.store.sql.locking import known, locked, relist, reopen
from cemnode.store.sql.tables import (
    UNDELIVERED,
    Delivery,
    DeliveryState,
    Image,
    OutputFile,
    Request,
    Result,
    Study,
    Version,
    hashed,
)
from cemnode.store.states import State
from cemnode.study.disputes import Copy
from cemnode.study.header import Listing


@dataclass(frozen=True)
class Conclusion:
    """All that one analysis changes. Corrections and withdrawals reach the store only this way."""

    state: State
    result: StudyResult | None  # what pages show from now on
    note: str = ""  # why nothing was sent, or what else an admin should know
    versions: Sequence[Version] = ()  # new ones; the last is in force
    deliveries: Sequence[Delivery] = ()
    lifted: Collection[int] = ()  # the numbers of earlier withdrawals that a new result overrides
    copies: Mapping[str, Copy] = field(default_factory=dict)  # what was compared, by file
    listing: Listing | None = None
    exam: ExamChange | None = None  # None if there is no evaluation, and no exam to correct
    is_verified: bool = True  # if not, the analysis broke down and the outbox stays stopped

    def __str__(self) -> str:
        issued = [
            f"version {each.number}, a withdrawal" if each.withdrawal else f"version {each.number}"
            for each in self.versions
        ]
        reasons = self.result.reasons if self.result else ()
        parts = [self.state, *(issued or ["nothing new to send"]), self.note, *reasons]
        return "; ".join(filter(None, parts))


@dataclass(frozen=True)
class Studies:
    """The queue of studies."""

    database: Database
    crops: Spool

    def find(self, uid: str) -> Study | None:
        """The study as it is now."""
        with self.database.read() as session:
            return session.scalar(select(Study).filter_by(uid=uid))

    def waiting(self, limit: int | None = None) -> list[Study]:
        """Those that an admin asked for, the longest quiet, and those that have not been checked.

        `limit` applies to the last apart, so that studies that only wait cannot hide a ready one.
        """
        # Put this way, SQLite cannot choose the index of `is_stale`, which nearly all rows share.
        query = select(Study).filter_by(waiting=True).where(Study.is_stale.is_not(True))
        query = query.order_by(Study.request.is_(None), Study.last_received_at).limit(limit)
        unchecked = query.where(Study.checked_revision != Study.revision)
        with self.database.read() as session:
            studies = list(session.scalars(query))
            if len(studies) == limit:
                studies += session.scalars(unchecked)
            return list(dict.fromkeys(studies))

    def result(self, study: Study) -> StudyResult | None:
        """What was last issued, or why nothing was."""
        with self.database.read() as session:
            content = session.scalar(select(Result.content).filter_by(study_id=study.id))
        return StudyResult.model_validate_json(content) if content else None

    def history(self, study: Study) -> History:
        """All that was ever issued for `study`."""
        with self.database.read() as session:
            return history_of(session, study)

    def was_reported(self, uid: str) -> bool:
        """Whether a report of this study got out before it was deleted."""
        with self.database.read() as session:
            memory = memory_of(session, uid)
        return memory.inputs is not None and not memory.is_forgotten

    def request(self, uid: str, request: Request, by: str) -> None:
        """Have the running node take up the study at once.

        A kept exam is withdrawn here and now, so that no export has it while the node is down.
        """
        with self.database.write() as session:
            keeping = Keeping(self.database, session)
            study = known(session, uid)
            has_result = study.is_kept or history_of(session, study).versions
            if request is Request.WITHDRAW and not has_result:
                raise CemnodeError("the node has no result of this study to withdraw")
            if request is Request.AGAIN:
                session.execute(delete(Silence).filter_by(study_hash=hashed(uid)))
            reopen(study, request)
            wish = "withdraw" if request is Request.WITHDRAW else f"analyse {request}"
            record(session, uid, Action.REQUESTED, f"{wish}, by {by}")
            if request is Request.WITHDRAW and (exam := locked_exam(session, uid)):
                keeping.withdraw(exam, WithdrawalCause.ADMIN)
        keeping.remove_files(self.crops)

    def is_withdrawn(self, uid: str) -> bool:
        """Whether a withdrawal is in force for this study, be it deleted or not."""
        with self.database.read() as session:
            if session.scalar(select(ExamRow.withdrawal).filter_by(study_uid=uid)):
                return True
            status = session.scalar(select(Study.status).filter_by(uid=uid))
            return status == State.WITHDRAWN if status else memory_of(session, uid).is_withdrawn

    def is_silenced(self, uid: str) -> bool:
        """Whether the study is analysed for the evaluation alone."""
        with self.database.read() as session:
            return is_silenced(session, uid)

    def set_silenced(self, uid: str, silenced: bool) -> None:
        """Have a study, which may yet have to come, analysed for the evaluation alone; or not."""
        with self.database.write() as session:
            session.execute(delete(Silence).filter_by(study_hash=hashed(uid)))
            if silenced:
                session.add(Silence(study_hash=hashed(uid)))

    def hold_stale(self, seconds: float) -> int:
        """Hold for an admin the work that nothing has touched for so long. Returns how much.

        It may be from a restored backup, and have been overtaken by results the node has forgotten.
        """
        limit = time.time() - seconds
        unsent = select(Version.study_id).join(OutputFile).join(Delivery)
        unsent = unsent.where(Version.withdrawal.is_(None), Delivery.next_attempt_at < limit)
        unsent = unsent.where(Delivery.state == DeliveryState.PENDING)
        unanalysed = Study.waiting & (Study.waiting_since < limit)
        query = select(Study).where(Study.is_stale.is_not(True), unanalysed | Study.id.in_(unsent))
        with self.database.write() as session:
            found = session.scalars(query.with_for_update()).all()
            studies = [study for study in found if study.request != Request.WITHDRAW]
            for study in studies:
                study.is_stale = True
                record(session, study.uid, Action.HELD, "it waited for over a day")
            return len(studies)

    def delay(self, study: Study, cause: str) -> None:
        """Say why the study's result is late."""
        with self.database.write() as session:
            if (current := locked(session, study.uid)) and current.note != cause:
                current.note = cause
                record(session, study.uid, Action.DELAYED, cause)

    def keep_waiting(self, study: Study, copies: Mapping[str, Copy] | None = None) -> None:
        """Note that the study is not ready at its revision, and hold what `copies` dispute."""
        with self.database.write() as session:
            if current := _unchanged(session, study, copies):
                current.checked_revision = current.revision

    def conclude(self, study: Study, conclusion: Conclusion) -> bool:
        """Record it all, unless the study has changed or another process was quicker."""
        with self.database.write() as session:
            if not (current := _unchanged(session, study, conclusion.copies)):
                return False
            current.waiting = False
            current.request = None
            current.is_stopped = not conclusion.is_verified
            current.status = conclusion.state
            current.note = conclusion.note
            if conclusion.listing:
                relist(current, conclusion.listing)
            session.execute(delete(Result).filter_by(study_id=study.id))
            if result := conclusion.result:
                session.add(Result(study_id=study.id, content=result.model_dump_json()))
            if conclusion.versions:
                _cancel_unsent(session, current, conclusion)
                older = update(Version).filter_by(study_id=study.id)
                session.execute(older.values(is_sendable=False))
            session.add_all([*conclusion.versions, *conclusion.deliveries])
            keeping = Keeping(self.database, session)
            if conclusion.exam:
                keeping.follow(current, conclusion.exam)
            record(session, study.uid, Action.ANALYSED, str(conclusion))
        keeping.remove_files(self.crops)
        return True


def _unchanged(session: Session, study: Study, copies: Mapping[str, Copy] | None) -> Study | None:
    """Record `copies`, and return the locked study if it still waits as it did when it was read."""
    current = locked(session, study.uid)
    seen = study.revision, study.waiting_since, True
    if not current or (current.revision, current.waiting_since, current.waiting) != seen:
        return None
    if copies:
        for image in session.scalars(select(Image).filter_by(study_id=study.id)):
            if image.file in copies:
                describe(image, copies[image.file])
        reassess(session, current)
    return current if current.revision == study.revision else None


def _cancel_unsent(session: Session, study: Study, conclusion: Conclusion) -> None:
    """Cancel what is unsent of older versions. Other patients' withdrawals and notes still go."""
    replaced = select(OutputFile.id).join(Version).where(Version.study_id == study.id)
    replaced = replaced.where(OutputFile.kind != NoteKind.REJECTION)
    replaced = replaced.where(Version.withdrawal.is_(None) | Version.number.in_(conclusion.lifted))
    is_withdrawn = conclusion.versions[-1].withdrawal
    unsent = Delivery.output_id.in_(replaced), Delivery.state.in_(UNDELIVERED)
    state = DeliveryState.WITHHELD if is_withdrawn else DeliveryState.CANCELLED
    session.execute(update(Delivery).where(*unsent).values(state=state))
