"""All that the node has of one patient: found for an export, or erased for good."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from cemnode.errors import CemnodeError
from cemnode.reports.source import Subject
from cemnode.store.audit import Action, record
from cemnode.store.disputes import copy_of, relist_by_images
from cemnode.store.retention import Removal, Retention
from cemnode.store.sql.database import Database
from cemnode.store.sql.locking import known, relist, reopen
from cemnode.store.sql.tables import (
    UNDELIVERED,
    Delivery,
    Erasure,
    Image,
    Request,
    Study,
    Version,
    hashed,
)
from cemnode.study.header import Listing


@dataclass(frozen=True)
class Holding:
    """One patient's part of a study."""

    study: Study
    images: list[Image]
    versions: list[Version]
    is_shared: bool  # the study has objects or versions of another patient too


@dataclass(frozen=True)
class Patients:
    """Patients are known by Patient ID, and by its issuer where two use the same ID."""

    database: Database
    retention: Retention
    salt: str  # of the hashes by which erased patients are known

    def holdings(self, patient_id: str, issuer: str = "") -> list[Holding]:
        """What the node has of this patient, study by study."""
        with self.database.read() as session:
            return _holdings(session, patient_id, issuer)

    def erase(self, patient_id: str, by: str, issuer: str = "", force: bool = False) -> int:
        """Delete the patient's data, and discard what comes until `lift`. Returns the studies hit.

        Every erasure goes through here. Without `force`, an unsent withdrawal prevents it.
        """
        with self.retention.removing() as removal:
            session = removal.session
            erasure = self.database.insert(Erasure)
            erasure = erasure.values(patient_hash=self._hash(patient_id, issuer))
            session.execute(erasure.on_conflict_do_nothing())
            for holding in _holdings(session, patient_id, issuer):
                known(session, holding.study.uid)
            holdings = _holdings(session, patient_id, issuer)  # now that nothing can change them
            for holding in holdings:
                if not force and _owes_withdrawal(session, holding.versions):
                    raise CemnodeError(
                        f"a withdrawal for study {holding.study.uid} is not delivered yet; "
                        "wait for it, or erase it too with --force"
                    )
                _erase(removal, holding, patient_id, by)
            record(session, "", Action.ERASED, f"a patient with {len(holdings)} studies, by {by}")
        self.database.erase_deleted()
        return len(holdings)

    def lift(self, patient_id: str, by: str, issuer: str = "") -> None:
        """Accept an erased patient's objects again."""
        with self.database.write() as session:
            erasure = delete(Erasure).filter_by(patient_hash=self._hash(patient_id, issuer))
            if session.scalar(erasure.returning(Erasure.id)) is None:
                raise CemnodeError("no patient was erased under this ID and issuer")
            record(session, "", Action.REQUESTED, f"lift an erasure, by {by}")

    def is_erased(self, session: Session, patient_id: str, issuer: str) -> bool:
        """Whether objects of this patient must not be kept."""
        hashes = {self._hash(patient_id, ""), self._hash(patient_id, issuer)}
        query = select(Erasure.id).where(Erasure.patient_hash.in_(hashes))
        return session.scalar(query) is not None

    def _hash(self, patient_id: str, issuer: str) -> str:
        return hashed(repr((self.salt, patient_id, issuer)))


def _holdings(session: Session, patient_id: str, issuer: str) -> list[Holding]:
    if not patient_id:
        raise CemnodeError("the Patient ID is empty")
    ids = select(Image.study_id).filter_by(patient_id=patient_id)
    ids_by_version = select(Version.study_id).filter_by(patient_id=patient_id)
    studies = select(Study).where(Study.id.in_(ids.union(ids_by_version))).order_by(Study.id)
    holdings = []
    issuers = set()
    for study in session.scalars(studies).all():
        images = session.scalars(select(Image).filter_by(study_id=study.id).order_by(Image.id))
        versions = select(Version).filter_by(study_id=study.id).order_by(Version.number)
        rows: list[Image | Version] = [*images, *session.scalars(versions)]
        stated = {_issuer(row, study) for row in rows if row.patient_id == patient_id} - {""}
        if issuer and stated and issuer not in stated:
            continue
        issuers |= stated if len(stated) == 1 else set()
        is_shared = any(row.patient_id not in (patient_id, "") for row in rows)
        own = [row for row in rows if row.patient_id == patient_id or not is_shared]
        own_images = [row for row in own if isinstance(row, Image)]
        own_versions = [row for row in own if isinstance(row, Version)]
        holdings.append(Holding(study, own_images, own_versions, is_shared))
    if len(issuers) > 1 and not issuer:
        names = " and ".join(map(repr, sorted(issuers)))
        raise CemnodeError(f"the issuers {names} both use this ID; name one with --issuer")
    return holdings


def _issuer(row: Image | Version, study: Study) -> str:
    if isinstance(row, Image):
        return copy_of(row, study.uid).patient.issuer
    return str(Subject.model_validate_json(row.subject).attributes.get("IssuerOfPatientID", ""))


def _owes_withdrawal(session: Session, versions: Sequence[Version]) -> bool:
    outputs = [
        output.id for version in versions if version.withdrawal for output in version.outputs
    ]
    unsent = select(Delivery.id).where(Delivery.output_id.in_(outputs))
    return session.scalar(unsent.where(Delivery.state.in_(UNDELIVERED))) is not None


def _erase(removal: Removal, holding: Holding, patient_id: str, by: str) -> None:
    study = holding.study
    if not holding.is_shared:
        removal.of_study(study, f"an erasure, by {by}")
        return
    # The other patient keeps the study, and gets a new version if hers went with the rest.
    removal.of_images(study, holding.images)
    if holding.versions:
        removal.of_versions(study, forget=True)
    if study.patient_id == patient_id:
        relist(study, Listing("", "", "", ""))
        relist_by_images(removal.session, study)
    reopen(study, Request.NOW)
    record(removal.session, study.uid, Action.DELETED, f"one patient's part, erased by {by}")
