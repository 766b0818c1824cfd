"""What an admin looks up: lists of studies, the detail of one, and the state of the queues."""

from dataclasses import dataclass
from functools import partial

from sqlalchemy import ColumnElement, case, func, select

from cemnode.errors import UnknownStudy
from cemnode.store.catalogue.lines import StudyDetail, StudyLine, moment
from cemnode.store.sql.conditions import IS_CONTESTED, MAY_GO
from cemnode.store.sql.database import Database
from cemnode.store.sql.search import fits, is_in
from cemnode.store.sql.tables import (
    UNDELIVERED,
    Delivery,
    DeliveryState,
    Image,
    OutputFile,
    Study,
    Version,
)
from cemnode.store.states import State


@dataclass(frozen=True)
class Backlog:
    """The work that is left."""

    waiting: int
    waiting_since: float | None
    held: int
    deliveries: dict[tuple[str, str], int]  # pending and failed ones, by destination and state


def _with_deliveries(*conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    owners = select(Version.study_id).select_from(Delivery).join(OutputFile).join(Version)
    return Study.id.in_(owners.where(*conditions))


_HAS_HELD_IMAGE = Study.id.in_(select(Image.study_id).where(Image.held_for > ""))
_IS_HELD_BACK = _with_deliveries(Delivery.state == DeliveryState.PENDING) & IS_CONTESTED
_LACKS_OUTPUT = Study.id.in_(
    select(Version.study_id).where(Version.unbuilt > "", Version.is_sendable)
)
_ACTIVE = {
    State.HELD: _HAS_HELD_IMAGE | Study.is_stale.is_(True) | _IS_HELD_BACK,
    State.WAITING: Study.waiting.is_(True),
    State.UNDELIVERED: _with_deliveries(Delivery.state == DeliveryState.FAILED) | _LACKS_OUTPUT,
    State.SENDING: _with_deliveries(MAY_GO),
}
_STATE = case(*((is_so, state.value) for state, is_so in _ACTIVE.items()), else_=Study.status)


@dataclass(frozen=True)
class Catalogue:
    """Reads, and changes nothing."""

    database: Database

    def search(self, words: str, state: State | None, limit: int, offset: int) -> list[StudyLine]:
        """Newest first. Each word is part of the name, ID, accession or date, or is the UID."""
        query = select(Study, _STATE).order_by(Study.last_received_at.desc(), Study.id.desc())
        has_word = partial(is_in, Study.search_text)
        query = query.where(fits(words, has_word, Study.study_date, Study.uid))
        if state:
            query = query.where(_ACTIVE.get(state, Study.status == state), _STATE.in_([state]))
        with self.database.read() as session:
            return [_study_line(*row) for row in session.execute(query.limit(limit).offset(offset))]

    def detail(self, uid: str) -> StudyDetail:
        """Raises `UnknownStudy`."""
        from cemnode.store.catalogue.detail import detail_of  # loads pydicom, which lists need not

        with self.database.read() as session:
            if not (row := session.execute(select(Study, _STATE).where(Study.uid == uid)).first()):
                raise UnknownStudy(uid)
            return detail_of(session, row[0], _study_line(*row))

    def latest_outputs(self, uid: str) -> list[OutputFile]:
        """The objects of the version in force."""
        query = select(Version).join(Study).where(Study.uid == uid).order_by(Version.number.desc())
        with self.database.read() as session:
            version = session.scalar(query.limit(1))
            return list(version.outputs) if version and version.is_sendable else []

    def backlog(self) -> Backlog:
        """The work that is left, in all processes of the node."""
        waiting = select(func.count(), func.min(Study.waiting_since))
        waiting = waiting.where(_ACTIVE[State.WAITING], Study.is_stale.is_not(True))
        held = select(func.count()).select_from(Study).where(_ACTIVE[State.HELD])
        unsent = select(Delivery.destination, Delivery.state, func.count())
        unsent = unsent.where(Delivery.state.in_(UNDELIVERED))
        with self.database.read() as session:
            count, since = session.execute(waiting).one()
            rows = session.execute(unsent.group_by(Delivery.state, Delivery.destination))
            deliveries = {(name, state): number for name, state, number in rows}
            return Backlog(count, since, session.execute(held).scalar_one(), deliveries)


def _study_line(study: Study, state: State) -> StudyLine:
    renamed = {"sender": study.last_sender, "last_received": moment(study.last_received_at)}
    return StudyLine.model_validate(vars(study) | renamed | {"state": state})
