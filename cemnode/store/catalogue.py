"""What an admin looks up: lists of studies, the story of one, and the state of the queues."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import ColumnElement, Select, case, func, select

from cemnode.analysis.results import StudyResult
from cemnode.errors import UnknownStudy
from cemnode.store.audit import Audit
from cemnode.store.database import Database
from cemnode.store.lines import DeliveryLine, EventLine, ImageLine, StudyDetail, StudyLine
from cemnode.store.states import State
from cemnode.store.studies import Studies
from cemnode.store.tables import (
    UNDELIVERED,
    Delivery,
    DeliveryState,
    Image,
    OutputFile,
    Study,
    Version,
)

MAX_SEARCH_TERMS = 8


@dataclass(frozen=True)
class Backlog:
    waiting: int
    waiting_since: float | None
    held: int
    deliveries: dict[tuple[str, str], int]  # pending and failed ones, by destination and state


def _with_deliveries(state: DeliveryState) -> ColumnElement[bool]:
    owners = select(Version.study_id).select_from(Delivery).join(OutputFile).join(Version)
    return Study.id.in_(owners.where(Delivery.state == state))


_HELD = select(Image.study_id).where(Image.held_for > "")
_ACTIVE = {
    State.HELD: Study.id.in_(_HELD),
    State.WAITING: Study.waiting.is_(True),
    State.UNDELIVERED: _with_deliveries(DeliveryState.FAILED),
    State.SENDING: _with_deliveries(DeliveryState.PENDING),
}
_STATE = case(*((is_so, state.value) for state, is_so in _ACTIVE.items()), else_=Study.status)


@dataclass(frozen=True)
class Catalogue:
    database: Database

    def search(self, words: str, state: State | None, limit: int, offset: int) -> list[StudyLine]:
        """Newest first. Each word is part of the name, ID, accession or date, or is the UID."""
        query = select(Study, _STATE).order_by(Study.last_received_at.desc(), Study.id.desc())
        for word in re.findall(r"[^\s,^\0]+", words.casefold())[:MAX_SEARCH_TERMS]:
            as_date = word.replace("-", "") if re.fullmatch(r"\d{4}-\d\d(-\d\d)?", word) else word
            fits = Study.search_text.contains(word, autoescape=True) | (Study.uid == word)
            query = query.where(fits | Study.study_date.startswith(as_date, autoescape=True))
        if state:
            query = query.where(_ACTIVE.get(state, Study.status == state), _STATE.in_([state]))
        return self._lines(query.limit(limit).offset(offset))

    def story(self, uid: str) -> StudyDetail:
        studies = Studies(self.database)
        lines = self._lines(select(Study, _STATE).where(Study.uid == uid))
        if not (lines and (study := studies.find(uid))):
            raise UnknownStudy(uid)
        result = studies.result(study)
        uses = _uses(result) if result else {}
        sent = select(Delivery, Version.number).select_from(Delivery).join(OutputFile).join(Version)
        sent = sent.where(Version.study_id == study.id).order_by(Delivery.destination, Delivery.id)
        with self.database.read() as session:
            rows = session.scalars(select(Image).filter_by(study_id=study.id).order_by(Image.id))
            images = [_image_line(row, uses) for row in rows]
            deliveries = [_delivery_line(*row) for row in session.execute(sent)]
        events = Audit(self.database).events(uid)
        timeline = [EventLine(at=moment(e.at), action=e.action, detail=e.detail) for e in events]
        return StudyDetail(
            **dict(lines[0]), result=result, images=images, deliveries=deliveries, timeline=timeline
        )

    def latest_outputs(self, uid: str) -> list[OutputFile]:
        query = select(Version).join(Study).where(Study.uid == uid).order_by(Version.number.desc())
        with self.database.read() as session:
            version = session.scalar(query.limit(1))
            return list(version.outputs) if version and version.is_sendable else []

    def backlog(self) -> Backlog:
        waiting = select(func.count(), func.min(Study.waiting_since)).where(_ACTIVE[State.WAITING])
        unsent = select(Delivery.destination, Delivery.state, func.count())
        unsent = unsent.where(Delivery.state.in_(UNDELIVERED))
        with self.database.read() as session:
            count, since = session.execute(waiting).one()
            rows = session.execute(unsent.group_by(Delivery.state, Delivery.destination))
            deliveries = {(name, state): number for name, state, number in rows}
            return Backlog(count, since, len(set(session.scalars(_HELD))), deliveries)

    def _lines(self, query: Select) -> list[StudyLine]:
        with self.database.read() as session:
            return [_study_line(*row) for row in session.execute(query)]


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC).astimezone()


def _study_line(study: Study, state: State) -> StudyLine:
    renamed = {"sender": study.last_sender, "last_received": moment(study.last_received_at)}
    return StudyLine.model_validate(vars(study) | renamed | {"state": state})


def _uses(result: StudyResult) -> dict[str | None, str]:
    uses: dict[str | None, str] = {
        uid: f"set aside: {why}" for uid, why in result.set_aside.items()
    }
    for view in result.views:
        uses |= dict.fromkeys(
            (view.low_energy_uid, view.high_energy_uid), f"paired with {view.label}"
        )
        uses[view.recombined_uid] = f"analysed as {view.label}"
    return uses | {each.uid: f"not assessed: {each.reason}" for each in result.not_assessed}


def _image_line(image: Image, uses: dict[str | None, str]) -> ImageLine:
    use = f"held: {image.held_for}" if image.held_for else uses.get(image.uid, "not analysed")
    return ImageLine(uid=image.uid, label=image.label, use=use, is_held=bool(image.held_for))


def _delivery_line(delivery: Delivery, version: int) -> DeliveryLine:
    is_put_off = delivery.state == DeliveryState.PENDING and delivery.next_attempt_at
    return DeliveryLine(
        destination=delivery.destination,
        version=version,
        output=delivery.output.kind,
        state=delivery.state,
        attempts=delivery.attempts,
        next_attempt=moment(delivery.next_attempt_at) if is_put_off else None,
        error=delivery.last_error,
    )
