"""What was issued for a study before, whether or not the study was deleted in between."""

from collections import defaultdict
from dataclasses import dataclass

from pydantic import BaseModel
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from cemnode.analysis.results import StudyResult
from cemnode.reports.kinds import Issued, NoteKind, OutputKind, WithdrawalCause
from cemnode.reports.source import Subject
from cemnode.store.history.inputs import Inputs, ViewInput, patient_hash
from cemnode.store.sql.evaluation_tables import Silence
from cemnode.store.sql.tables import (
    Delivery,
    DeliveryState,
    OutputFile,
    Study,
    Tombstone,
    Version,
    hashed,
)
from cemnode.study.patient import Patient


class Memory(BaseModel):
    """All that outlives a study's deletion. It is stored as JSON, so fields are only ever added."""

    version: int = 0
    issued: tuple[Issued, ...] = ()  # of each kind the latest, which the next version replaces
    inputs: Inputs | None = None  # of the last report that got out, unless it was withdrawn
    is_withdrawn: bool = False  # by an admin, in which case `inputs` are those of that time
    is_forgotten: bool = False  # an admin wants the study reported anew, whatever comes of it
    destinations: tuple[str, ...] | None = None  # that have a report; None if that is not known
    patient_id: str = ""  # of that report, hashed; empty if that is not known
    delivered_views: frozenset[str] | None = None  # what 0.3.1 kept instead of `inputs`

    def model_post_init(self, _: object) -> None:
        """Read what 0.3.1 kept as the inputs of which only the UIDs are known."""
        if self.delivered_views is not None:
            views = tuple(ViewInput(uid=uid) for uid in self.delivered_views)
            self.inputs = Inputs(views=views, gaps=None)
            self.delivered_views = None
        elif self.destinations is None and self.inputs is None:
            self.destinations = ()

    @property
    def has_standing_report(self) -> bool:
        """Whether a destination may have a report for which it was sent no withdrawal."""
        return self.destinations != ()


@dataclass(frozen=True)
class PastVersion:
    """A version that the node still has, and how far it got."""

    number: int
    withdrawal: WithdrawalCause | None
    is_current: bool
    result: StudyResult | None  # None for a withdrawal
    subject: Subject
    inputs: Inputs
    issued: list[Issued]
    reached: dict[str, list[Issued]]  # by destination, the objects that may be there
    promised: set[str]  # the destinations for which nothing of it was cancelled
    noted: set[str]  # the destinations that get a rejection note with it

    @property
    def patient(self) -> Patient:
        """Whom it was issued for."""
        return Patient.from_dataset(self.subject.as_dataset())


@dataclass(frozen=True)
class History:
    """The memory from before a deletion, and the versions since."""

    memory: Memory
    versions: list[PastVersion]
    is_silenced: bool = False  # the study was fetched for the evaluation alone

    @property
    def version(self) -> int:
        """The highest number that was ever used."""
        return self.versions[-1].number if self.versions else self.memory.version

    @property
    def current(self) -> PastVersion | None:
        """The result or withdrawal that is in force."""
        return next((each for each in self.versions[-1:] if each.is_current), None)

    @property
    def issued(self) -> list[Issued]:
        """Of each kind the latest objects. A version without marks has no presentation state."""
        issued = list(self.memory.issued)
        for version in self.versions:
            outputs = [each for each in version.issued if isinstance(each.kind, OutputKind)]
            kinds = {each.kind for each in outputs}
            issued = [each for each in issued if each.kind not in kinds] + outputs
        return issued


def memory_of(session: Session, study_uid: str) -> Memory:
    """What is remembered from before the study was last deleted."""
    buried = session.scalar(select(Tombstone.history).filter_by(study_hash=hashed(study_uid)))
    return Memory.model_validate_json(buried) if buried else Memory()


def remember(session: Session, study_uid: str, memory: Memory) -> None:
    """Replace what `memory_of` gives."""
    session.execute(delete(Tombstone).filter_by(study_hash=hashed(study_uid)))
    session.add(Tombstone(study_hash=hashed(study_uid), history=memory.model_dump_json()))


def is_silenced(session: Session, study_uid: str) -> bool:
    """Whether the study gets a new result only to correct one that was issued."""
    return session.scalar(select(Silence.id).filter_by(study_hash=hashed(study_uid))) is not None


def history_of(session: Session, study: Study) -> History:
    """All that was ever issued for `study`."""
    versions = select(Version).filter_by(study_id=study.id).order_by(Version.number)
    past = [_past(session, study, version) for version in session.scalars(versions).all()]
    return History(memory_of(session, study.uid), past, is_silenced(session, study.uid))


def bury(session: Session, study: Study, forget: bool) -> None:
    """Remember what must outlive the study's versions."""
    history = history_of(session, study)
    memory = history.memory.model_copy(update={"version": history.version})
    memory.issued = tuple(history.issued)
    for version in history.versions:
        if version.withdrawal:
            memory.is_withdrawn = version.withdrawal is WithdrawalCause.ADMIN
            memory.inputs = version.inputs if memory.is_withdrawn else None
            memory.destinations = ()
        elif version.reached:
            memory.is_withdrawn = False
            memory.inputs = version.inputs
            memory.destinations = tuple({*(memory.destinations or ()), *version.reached})
            memory.patient_id = patient_hash(study.uid, version.patient.id)
    memory.is_forgotten = forget or (memory.is_forgotten and not history.versions)
    if memory.version:
        remember(session, study.uid, memory)


def _past(session: Session, study: Study, version: Version) -> PastVersion:
    subject = Subject.model_validate_json(version.subject)
    result = StudyResult.model_validate_json(version.result) if version.result else None
    if result and not version.inputs:
        inputs = Inputs.of(result, subject)
    else:
        inputs = Inputs.model_validate_json(version.inputs or "{}")
    query = select(Delivery).where(Delivery.output_id.in_([row.id for row in version.outputs]))
    deliveries = session.scalars(query.order_by(Delivery.id)).all()
    notes = [each for each in deliveries if each.output.kind == NoteKind.REJECTION]
    others = [each for each in deliveries if each not in notes]
    reached: dict[str, list[Issued]] = defaultdict(list)
    for delivery in others:
        issued = _issued(delivery.output)
        if delivery.may_have_arrived and issued not in reached[delivery.destination]:
            reached[delivery.destination].append(issued)
    cancelled = {each.destination for each in others if each.state == DeliveryState.CANCELLED}
    return PastVersion(
        number=version.number,
        withdrawal=WithdrawalCause(version.withdrawal) if version.withdrawal else None,
        is_current=version.is_sendable,
        result=result,
        subject=subject,
        inputs=inputs,
        issued=list(map(_issued, version.outputs)),
        reached=dict(reached),
        promised={each.destination for each in others} - cancelled,
        noted={each.destination for each in notes if each.state != DeliveryState.CANCELLED},
    )


def _issued(row: OutputFile) -> Issued:
    kind = NoteKind.REJECTION if row.kind == NoteKind.REJECTION else OutputKind(row.kind)
    return Issued(kind, row.sop_class_uid, row.sop_instance_uid, row.series_uid)
