"""What an admin can still do about a study whose files have gone.

Its kept exam changes at once. A withdrawal of its report must name the patient, whom the node has
forgotten, so that is issued when any object of the study comes again.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import delete

from cemnode.errors import CemnodeError, UnknownStudy
from cemnode.reports.kinds import WithdrawalCause
from cemnode.store.audit import Action, record
from cemnode.store.evaluation.rows import locked_exam
from cemnode.store.history import memory_of, remember
from cemnode.store.retention import Retention
from cemnode.store.sql.locking import locked, reopen
from cemnode.store.sql.tables import Rejection, Request, hashed


@dataclass(frozen=True)
class DeletedStudies:
    """Each method returns whether a destination still has a report that is now wrong."""

    retention: Retention

    def withdraw(self, uid: str, by: str) -> bool:
        """Take the study's result back. Raises `UnknownStudy` if nothing is left of one."""
        with self.retention.removing() as removal:
            session = removal.session
            memory = memory_of(session, uid)
            exam = locked_exam(session, uid)
            if not (exam or memory.inputs):
                raise UnknownStudy(uid)
            if exam:
                removal.exams.withdraw(exam, WithdrawalCause.ADMIN)
                memory.inputs = memory.inputs or removal.exams.inputs(exam)
            memory.is_withdrawn = True
            memory.is_forgotten = False
            remember(session, uid, memory)
            record(session, uid, Action.REQUESTED, f"withdraw after the deletion, by {by}")
        return memory.has_standing_report

    def exclude(self, study_uid: str, uids: Sequence[str], by: str, undo: bool = False) -> bool:
        """Reject images of the study's kept exam as a note would, or with `undo` no longer."""
        with self.retention.removing() as removal:
            session = removal.session
            study = locked(session, study_uid)
            if not (exam := locked_exam(session, study_uid)):
                raise UnknownStudy(study_uid)
            own = removal.exams.image_hashes(exam)
            for uid in uids:
                row = {"study_hash": hashed(study_uid), "object_hash": hashed(uid), "title": ""}
                if undo:
                    if not session.scalar(
                        delete(Rejection).filter_by(**row).returning(Rejection.id)
                    ):
                        raise CemnodeError(f"no admin has excluded the object {uid!r}")
                elif hashed(uid) in own:
                    insert = self.retention.database.insert(Rejection)
                    session.execute(insert.values(row).on_conflict_do_nothing())
                else:
                    raise CemnodeError(f"the study has no object {uid!r}; studies show lists them")
                wish = "include" if undo else "exclude"
                record(session, study_uid, Action.REQUESTED, f"{wish} an object, by {by}", uid)
            if study:  # a part of it has come again
                reopen(study, Request.NOW)
            if study or undo:
                return False
            removal.exams.reject(exam, set(map(hashed, uids)))
            return bool(exam.withdrawal) and memory_of(session, study_uid).has_standing_report
