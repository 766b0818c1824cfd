"""All that the node has of one patient: found for an export, or erased for good."""

from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from cemnode.errors import CemnodeError
from cemnode.evaluation.exams import Review
from cemnode.evaluation.outcomes import KeptOutcome
from cemnode.evaluation.sheets.identifiers import loose_id
from cemnode.reports.kinds import WithdrawalCause
from cemnode.reports.source import Subject
from cemnode.store.audit import Action, record
from cemnode.store.disputes import relist_by_images
from cemnode.store.evaluation import outcomes
from cemnode.store.evaluation.exams import numbered_outcomes
from cemnode.store.evaluation.rows import REVIEW_COLUMNS, REVIEW_COUNTS, locked_exam, review_of
from cemnode.store.history import history_of
from cemnode.store.retention import Removal, Retention
from cemnode.store.sql.database import Database
from cemnode.store.sql.evaluation_tables import ExamRow, OutcomeRow, ReviewRow
from cemnode.store.sql.locking import known, relist, reopen
from cemnode.store.sql.tables import (
    UNDELIVERED,
    Delivery,
    Erasure,
    Image,
    OutputFile,
    Request,
    Study,
    Version,
    hashed,
)
from cemnode.study.header import Listing

MAX_PADDED_DIGITS = 20


@dataclass(frozen=True)
class Evaluated:
    """One patient's part of the evaluation."""

    study_uids: list[str]  # of her exams
    void_reviews: list[tuple[str, Review]]  # of images that were corrected since, by study UID
    outcomes: list[KeptOutcome]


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

    def check_spelling(self, patient_id: str) -> None:
        """For an ID that no study has: raise `CemnodeError` if it seems to be a mistyped one."""
        with self.database.read() as session:
            _check_none_alike(session, patient_id)

    def evaluated(self, patient_id: str, issuer: str = "") -> Evaluated:
        """What the evaluation has of this patient."""
        with self.database.read() as session:
            uids = [exam.study_uid for exam in _exams(session, patient_id, issuer)]
            theirs = select(ExamRow.study_uid, *REVIEW_COLUMNS).join(ReviewRow)
            theirs = theirs.where(ExamRow.study_uid.in_(uids), ~REVIEW_COUNTS)
            voided = [(uid, review_of(values)) for uid, *values in session.execute(theirs)]
            own = outcomes.of_patient(patient_id, uids)
            return Evaluated(uids, voided, list(numbered_outcomes(session, own).values()))

    def erase(self, patient_id: str, by: str, issuer: str = "", force: bool = False) -> int:
        """Delete the patient's data, and discard what comes until `lift`. Returns the studies hit.

        Every erasure goes through here. Without `force`, an unsent withdrawal prevents it, and so
        does an ID that seems mistyped.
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
                if not force and _loses_withdrawal(session, holding):
                    raise CemnodeError(
                        f"a withdrawal for study {holding.study.uid} is not delivered yet; "
                        "wait for it, or erase it too with --force"
                    )
                _erase(removal, holding, patient_id, by)
            uids = {holding.study.uid for holding in holdings}
            # An exam of two patients names neither, and goes with the study of either.
            nameless = select(ExamRow).filter_by(patient_id="").where(ExamRow.study_uid.in_(uids))
            for exam in [*_exams(session, patient_id, issuer), *session.scalars(nameless)]:
                uids.add(exam.study_uid)
                if current := locked_exam(session, exam.study_uid):
                    removal.of_exam(current, f"an erasure, by {by}")
            if not (uids or force):
                _check_none_alike(session, patient_id, ", or --force if this is another patient")
            session.execute(delete(OutcomeRow).where(outcomes.of_patient(patient_id, uids)))
            record(session, "", Action.ERASED, f"a patient with {len(uids)} studies, by {by}")
        self.database.erase_deleted()
        return len(uids)

    def lift(self, patient_id: str, by: str, issuer: str = "") -> None:
        """Accept an erased patient's objects again."""
        with self.database.write() as session:
            erasure = delete(Erasure).filter_by(patient_hash=self._hash(patient_id, issuer))
            if session.scalar(erasure.returning(Erasure.id)) is None:
                raise CemnodeError("no patient was erased under this ID and issuer")
            record(session, "", Action.REQUESTED, f"lift an erasure, by {by}")

    def is_erased(self, session: Session, patient_id: str, issuer: str, study_uid: str) -> bool:
        """Whether an object that names this patient and study must not be kept.

        One without an issuer falls under any erasure of its ID, unless its study was spared.
        """
        of_this_id = Erasure.patient_hash.startswith(self._hash(patient_id, ""))
        erased = set(session.scalars(select(Erasure.patient_hash).where(of_this_id)))
        if erased & {self._hash(patient_id, ""), self._hash(patient_id, issuer)}:
            return True
        if issuer or not erased:
            return False
        theirs = select(Image.id).filter_by(patient_id=patient_id).join(Study)
        return session.scalar(theirs.where(Study.uid == study_uid)) is None

    def erased_among(self, session: Session, written: Iterable[str]) -> set[str]:
        """Those of a sheet's IDs that are an erased patient's, if leading zeros were lost."""
        length = len(self._hash("", ""))
        if not (
            erased := {each[:length] for each in session.scalars(select(Erasure.patient_hash))}
        ):
            return set()

        def spellings(text: str) -> set[str]:
            loose = loose_id(text)
            widths = range(len(loose), MAX_PADDED_DIGITS + 1) if loose.isdigit() else ()
            return {text, text.upper(), loose, *map(loose.zfill, widths)}

        return {t for t in written if any(self._hash(s, "") in erased for s in spellings(t))}

    def _hash(self, patient_id: str, issuer: str) -> str:
        """The hash of the ID, followed by one of the issuer if there is one."""
        of_id = hashed(repr((self.salt, patient_id)))
        return of_id + hashed(of_id + issuer) if issuer else of_id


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
        named = [row for row in rows if row.patient_id == patient_id and _issuer(row)]
        if issuer and named and issuer not in map(_issuer, named):
            continue
        # Archives make up issuers for objects of their own.
        stated = {_issuer(row) for row in named if isinstance(row, Version) or row.is_cem}
        issuers |= stated if len(stated) == 1 else set()
        is_shared = any(row.patient_id not in (patient_id, "") for row in rows)
        own = [row for row in rows if row.patient_id == patient_id or not is_shared]
        own_images = [row for row in own if isinstance(row, Image)]
        own_versions = [row for row in own if isinstance(row, Version)]
        holdings.append(Holding(study, own_images, own_versions, is_shared))
    if not issuer:
        _check_one_issuer(issuers)
    return holdings


def _exams(session: Session, patient_id: str, issuer: str) -> list[ExamRow]:
    exams = session.scalars(select(ExamRow).filter_by(patient_id=patient_id).order_by(ExamRow.id))
    own = [exam for exam in exams if not issuer or exam.issuer in (issuer, "")]
    _check_one_issuer({exam.issuer for exam in own} - {""})
    return own


def _check_none_alike(session: Session, patient_id: str, way_out: str = "") -> None:
    """Under the ID 7, the outcomes of patient 007 would be found, and not her images."""
    ids = session.scalars(select(ExamRow.patient_id).union(select(Study.patient_id)))
    key = loose_id(patient_id.strip())
    if alike := sorted(each for each in ids if each != patient_id and loose_id(each) == key):
        raise CemnodeError(
            f"no study has this Patient ID, but one has {alike[0]!r}; give that one{way_out}"
        )


def _check_one_issuer(issuers: set[str]) -> None:
    if len(issuers) > 1:
        names = " and ".join(map(repr, sorted(issuers)))
        raise CemnodeError(f"the issuers {names} both use this ID; name one with --issuer")


def _issuer(row: Image | Version) -> str:
    if isinstance(row, Image):
        return row.issuer
    return str(Subject.model_validate_json(row.subject).attributes.get("IssuerOfPatientID", ""))


def _loses_withdrawal(session: Session, holding: Holding) -> bool:
    """A study's versions are deleted together, so another patient's withdrawal counts too."""
    study = holding.study
    unsent = select(Delivery.id).join(OutputFile).join(Version).filter_by(study_id=study.id)
    unsent = unsent.where(Version.withdrawal.is_not(None), Delivery.state.in_(UNDELIVERED))
    is_owed = study.request == Request.WITHDRAW or session.scalar(unsent) is not None
    return is_owed and bool(holding.versions)


def _erase(removal: Removal, holding: Holding, patient_id: str, by: str) -> None:
    study = holding.study
    if not holding.is_shared:
        removal.of_study(study, f"an erasure, by {by}")
        return
    # The other patient keeps the study, and gets a new version if hers went with the rest.
    removal.of_images(study, holding.images)
    if holding.versions:
        current = history_of(removal.session, study).current
        stays_withdrawn = current and current.withdrawal is WithdrawalCause.ADMIN
        removal.of_versions(study, forget=not stays_withdrawn)
    if study.patient_id == patient_id:
        relist(study, Listing("", "", "", ""))
        relist_by_images(removal.session, study)
    reopen(study, Request.NOW)
    record(removal.session, study.uid, Action.DELETED, f"one patient's part, erased by {by}")
