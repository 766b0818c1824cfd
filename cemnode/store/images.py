"""The index of what was received."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass
from enum import Enum, auto

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from cemnode.errors import OutOfResources
from cemnode.store.audit import Action, record
from cemnode.store.disputes import copy_of, describe, reassess
from cemnode.store.history import memory_of
from cemnode.store.spool import Spool, StoredFile
from cemnode.store.sql.database import Database
from cemnode.store.sql.locking import listing_of, locked, relist, reopen
from cemnode.store.sql.tables import (
    NOTE_LABEL,
    OTHER_LABEL,
    Image,
    OutputFile,
    Rejection,
    Study,
    Version,
    hashed,
)
from cemnode.store.states import State
from cemnode.study.disputes import Copy
from cemnode.study.header import Header, Listing
from cemnode.study.patient import differing_attributes


@dataclass(frozen=True)
class Arrival:
    """An object that is in the spool, and not yet in the index."""

    header: Header
    file: StoredFile
    sender: str
    address: str

    @property
    def label(self) -> str:
        """What it is, without patient data."""
        if self.header.is_cem:
            return f"{self.header.role} {self.header.position}"
        return NOTE_LABEL if self.header.note else OTHER_LABEL

    def __str__(self) -> str:
        return f"{self.label} from {self.sender} at {self.address}"


class Filing(Enum):
    """What became of an arrival."""

    STORED = auto()
    HELD = auto()  # stored, and it contradicts an earlier copy
    DISCARDED = auto()  # its patient was erased
    OVERTAKEN = auto()  # another copy came meanwhile, which must be compared first


@dataclass(frozen=True)
class Images:
    """Received objects of every kind. `is_erased` knows the patients that must not be stored."""

    database: Database
    spool: Spool
    is_erased: Callable[[Session, str, str, str], bool]  # by Patient ID, issuer and study

    def add(
        self, arrival: Arrival, copy: Copy, earlier: Mapping[int, Copy | None], limit: int
    ) -> Filing:
        """Index an object, and stop its study's outbox unless it cannot change the result.

        `copy` has its facts, and `earlier` those of the objects with its UID, by their row's ID
        (None where a file cannot be read).
        Raises `OutOfResources` if the study has `limit` objects.
        """
        header = arrival.header
        with self.database.write() as session:
            if self.is_erased(session, header.listing.patient_id, header.issuer, header.study_uid):
                detail = f"{arrival}, as its patient was erased"
                record(session, header.study_uid, Action.DISCARDED, detail, header.uid)
                return Filing.DISCARDED
            study = self._locked_or_new(session, header)
            copies = session.scalars(select(Image).filter_by(uid=header.uid)).all()
            if any(image.id not in earlier for image in copies):
                session.rollback()
                return Filing.OVERTAKEN
            count = select(func.count()).select_from(Image).filter_by(study_id=study.id)
            if session.execute(count).scalar_one() >= limit:
                raise OutOfResources(f"the study has reached the limit of {limit} objects")

            if copies or _may_change_result(session, study, header):
                reopen(study)
            elif study.status in (None, State.SKIPPED) and not study.waiting:
                reopen(study)
                study.checked_revision = study.revision
            row = _new_row(study, arrival)
            describe(row, copy)
            session.add(row)
            record(session, study.uid, Action.RECEIVED, str(arrival), header.uid)
            for image in copies:
                if facts := earlier[image.id]:
                    describe(image, facts)
            if header.note:
                self._reject(session, study, header.note.uids, header.note.title)
            if copies or header.note:
                reassess(session, study)
            return Filing.HELD if row.held_for else Filing.STORED

    def add_again(self, arrival: Arrival) -> None:
        """Note an exact resend. It keeps a waiting study waiting, and gives a failure a new try."""
        header = arrival.header
        with self.database.write() as session:
            study = locked(session, header.study_uid)
            if study and study.waiting:
                study.last_received_at = time.time()
            elif study and header.is_cem and study.status in (State.FAILED, State.PARTIAL):
                reopen(study)
                study.last_received_at = time.time()
            record(session, header.study_uid, Action.RECEIVED_AGAIN, str(arrival), header.uid)

    def repair(self, damaged: Image, arrival: Arrival) -> bool:
        """Give a row whose file is damaged the resent one. False if the row is gone."""
        with self.database.write() as session:
            study = locked(session, arrival.header.study_uid)
            image = session.scalar(select(Image).filter_by(file=damaged.file))
            if not (study and image):
                return False
            image.stored = arrival.file
            reopen(study)
            detail = f"{arrival}, in place of a damaged file"
            record(session, study.uid, Action.RECEIVED_AGAIN, detail, image.uid)
        self.spool.remove(damaged.file)
        return True

    def forget_damaged(self, study_uid: str, rows: Sequence[Image]) -> bool:
        """Delete those of `rows` that are this study's, as a copy is coming. False if none is."""
        with self.database.write() as session:
            if not (study := locked(session, study_uid)):
                return False
            files = [row.file for row in rows if row.study_id == study.id]
            if files:
                session.execute(delete(Image).where(Image.file.in_(files)))
                reopen(study)
                reassess(session, study, [row.uid for row in rows])
        for name in files:
            self.spool.remove(name)
        return bool(files)

    def copies_of(self, uid: str) -> list[Image]:
        """The objects with this SOP Instance UID in any study, in order of arrival."""
        with self.database.read() as session:
            return list(session.scalars(select(Image).filter_by(uid=uid).order_by(Image.id)))

    def of(self, study: Study) -> list[Image]:
        """The objects of `study`, in order of arrival."""
        with self.database.read() as session:
            query = select(Image).filter_by(study_id=study.id).order_by(Image.id)
            return list(session.scalars(query))

    def is_own_output(self, study_uid: str, uid: str) -> bool:
        """Whether the node made this object itself."""
        query = select(OutputFile.id).filter_by(sop_instance_uid=uid).join(Version).join(Study)
        with self.database.read() as session:
            if session.scalar(query.where(Study.uid == study_uid)) is not None:
                return True
            return any(e.sop_instance_uid == uid for e in memory_of(session, study_uid).issued)

    def _locked_or_new(self, session: Session, header: Header) -> Study:
        new = {"uid": header.study_uid, "waiting": False, "revision": 0, "last_received_at": 0}
        while not (study := locked(session, header.study_uid)):
            session.execute(self.database.insert(Study).values(**new).on_conflict_do_nothing())
        return study

    def _reject(self, session: Session, study: Study, uids: frozenset[str], title: str) -> None:
        common = {"study_hash": hashed(study.uid), "title": title}
        if rows := [common | {"object_hash": hashed(uid)} for uid in uids]:
            session.execute(self.database.insert(Rejection).on_conflict_do_nothing(), rows)


def _may_change_result(session: Session, study: Study, header: Header) -> bool:
    if header.is_cem or header.note:
        return True
    # Any other object has a say only on who the patient is.
    is_cem = Image.label.not_in([OTHER_LABEL, NOTE_LABEL])
    images = session.scalars(select(Image).filter_by(study_id=study.id).where(is_cem))
    patients = {copy_of(image, study.uid).patient for image in images}
    return any(differing_attributes([header.patient, each]) for each in patients)


def _new_row(study: Study, arrival: Arrival) -> Image:
    """Also notes the arrival in `study`, whose listing takes what it has lacked so far."""
    listing = arrival.header.listing
    study.last_received_at = time.time()
    study.last_sender = arrival.sender
    if listing.patient_id == study.patient_id or not (listing.patient_id and study.patient_id):
        pairs = zip(astuple(listing_of(study)), astuple(listing), strict=True)
        relist(study, Listing(*(had or came for had, came in pairs)))
    return Image(
        study_id=study.id,
        uid=arrival.header.uid,
        stored=arrival.file,
        label=arrival.label,
        sender=arrival.sender,
        received_at=study.last_received_at,
        patient_name=listing.patient_name,
        patient_id=listing.patient_id,
        issuer=arrival.header.issuer,
    )
