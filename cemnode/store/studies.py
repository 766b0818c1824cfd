"""Which studies wait for analysis, and what was concluded from them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import ScalarSelect, delete, select, update
from sqlalchemy.orm import Session

from cemnode.analysis.results import StudyResult
from cemnode.errors import UnknownStudy
from cemnode.store.audit import Action, record
from cemnode.store.database import Database
from cemnode.store.history import History, buried_history, history_of
from cemnode.store.tables import (
    UNDELIVERED,
    Delivery,
    DeliveryState,
    OutputFile,
    Request,
    Result,
    Study,
    Version,
)


def locked(session: Session, uid: str) -> Study | None:
    """Every change to a study and to its rows begins here, which puts them in one order."""
    return session.scalar(select(Study).filter_by(uid=uid).with_for_update())


def known(session: Session, uid: str) -> Study:
    if study := locked(session, uid):
        return study
    raise UnknownStudy(uid)


def reopen(study: Study, request: Request | None = None) -> None:
    """Any analysis that is under way is void."""
    if not study.waiting:
        study.waiting, study.waiting_since = True, time.time()
    study.revision += 1
    if request and study.request != Request.AGAIN:
        study.request = request


def outputs_of(study: Study) -> ScalarSelect[int]:
    query = select(OutputFile.id).join(Version).where(Version.study_id == study.id)
    return query.scalar_subquery()


@dataclass(frozen=True)
class Conclusion:
    result: StudyResult
    note: str = ""
    version: Version | None = None
    deliveries: Sequence[Delivery] = ()
    withhold_unsent: bool = False

    def __str__(self) -> str:
        issued = f"version {self.version.number}" if self.version else "nothing new to send"
        return "; ".join(
            filter(None, [self.result.status, issued, self.note, *self.result.reasons])
        )


@dataclass(frozen=True)
class Studies:
    database: Database

    def find(self, uid: str) -> Study | None:
        with self.database.read() as session:
            return session.scalar(select(Study).filter_by(uid=uid))

    def waiting(self, limit: int | None = None) -> list[Study]:
        """What an admin asked for comes first, and then the longest quiet."""
        query = select(Study).filter_by(waiting=True).limit(limit)
        with self.database.read() as session:
            order = Study.request.is_(None), Study.last_received_at
            return list(session.scalars(query.order_by(*order)))

    def result(self, study: Study) -> StudyResult | None:
        with self.database.read() as session:
            content = session.scalar(select(Result.content).filter_by(study_id=study.id))
        return StudyResult.model_validate_json(content) if content else None

    def history(self, study: Study) -> History:
        with self.database.read() as session:
            return history_of(session, study)

    def was_reported(self, uid: str) -> bool:
        """Of a study that has been deleted."""
        with self.database.read() as session:
            return buried_history(session, uid).delivered_views is not None

    def request(self, uid: str, request: Request, by: str) -> None:
        with self.database.write() as session:
            reopen(known(session, uid), request)
            record(session, uid, Action.REQUESTED, f"analyse {request}, by {by}")

    def delay(self, study: Study, cause: str) -> None:
        with self.database.write() as session:
            if (current := locked(session, study.uid)) and current.note != cause:
                current.note = cause
                record(session, study.uid, Action.DELAYED, cause)

    def conclude(self, study: Study, conclusion: Conclusion) -> bool:
        """Record it all, unless the study has changed or another process was quicker."""
        with self.database.write() as session:
            current = locked(session, study.uid)
            seen = study.revision, study.waiting_since, True
            if not current or (current.revision, current.waiting_since, current.waiting) != seen:
                return False
            current.waiting, current.request = False, None
            current.status, current.note = conclusion.result.status, conclusion.note
            session.execute(delete(Result).filter_by(study_id=study.id))
            session.add(Result(study_id=study.id, content=conclusion.result.model_dump_json()))
            if conclusion.withhold_unsent:
                unsent = Delivery.state.in_(UNDELIVERED)
                change = update(Delivery).where(Delivery.output_id.in_(outputs_of(study)), unsent)
                session.execute(change.values(state=DeliveryState.WITHHELD))
                versions = update(Version).filter_by(study_id=study.id)
                session.execute(versions.values(is_sendable=False))
            session.add_all(filter(None, [conclusion.version, *conclusion.deliveries]))
            record(session, study.uid, Action.ANALYSED, str(conclusion))
            return True
