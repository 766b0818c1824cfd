"""Make a kept exam follow its study, in the transaction that concludes or deletes the study."""

import time
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field
from datetime import date

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from cemnode.analysis.results import StudyResult
from cemnode.evaluation.crops import KeptView
from cemnode.evaluation.exams import ExamState, KeptModel, RefusedView
from cemnode.reports.kinds import WithdrawalCause
from cemnode.store.audit import Action, record
from cemnode.store.evaluation import rows
from cemnode.store.history.inputs import Inputs
from cemnode.store.spool import Spool
from cemnode.store.sql.database import Database
from cemnode.store.sql.evaluation_tables import Crop, ExamDetail, ExamRow, ReviewRow, ShadowRow
from cemnode.store.sql.tables import Study, hashed
from cemnode.study.roles import Role


@dataclass(frozen=True)
class Particulars:
    """What is kept of an exam's headers."""

    patient_id: str
    issuer: str
    accession: str
    day: date
    age: int | None
    scanner: str
    scanner_model: str
    software: str


@dataclass(frozen=True)
class Draft:
    """What one analysis would keep. `inputs` is None if nothing can be reported."""

    particulars: Particulars
    result: StudyResult
    inputs: Inputs | None = None
    sources: Sequence[rows.Source] = ()
    detector: KeptModel | None = None
    classifier: KeptModel | None = None
    version: int = 0  # under which this very result is issued


@dataclass(frozen=True)
class ExamChange:
    """What a conclusion tells of its study's exam."""

    draft: Draft | None  # None if the study has no accepted CEM image
    may_add: bool  # `[evaluation]` is set; without it, exams that were kept still follow
    is_verified: bool = True  # if not, the analysis broke down, which disproves nothing
    is_withdrawn: bool = False  # by an admin
    is_reprocessed: bool = False  # at an admin's request, which also ends her withdrawal
    is_refreshed: bool = False  # today's models are wanted, though nothing has changed
    has_several_patients: bool = False
    rejected: Collection[str] = ()  # hashed UIDs, as are the following
    present: Collection[str] = ()  # the study's objects


@dataclass
class Keeping:
    """Changes exams within one transaction. Call `remove_files` after its commit."""

    database: Database
    session: Session
    crop_files: list[str] = field(default_factory=list)

    def follow(self, study: Study, change: ExamChange) -> None:
        """Add, replace, withdraw or leave the exam of a locked study."""
        draft = change.draft
        if draft and draft.inputs:
            self._withdraw_former_owners(study, draft.inputs)
        if exam := rows.locked_exam(self.session, study.uid):
            if change.is_verified:
                self._correct(exam, change)
        elif draft and change.may_add:
            exam = ExamRow(study_uid=study.uid, kept_at=time.time(), pictures="")
            self._replace(exam, draft)
        else:
            return
        if change.is_withdrawn:
            self.withdraw(exam, WithdrawalCause.ADMIN)
        study.is_kept = True

    def withdraw(self, exam: ExamRow, cause: WithdrawalCause) -> None:
        """Leave of a locked exam only its line in the flow, and reviews that no longer count."""
        self._drop_crops(exam)
        self._set_result(exam, None)
        exam.state = ExamState.WITHDRAWN
        exam.pictures = exam.marks = ""
        if exam.withdrawal != WithdrawalCause.ADMIN:
            exam.withdrawal = cause

    def reject(self, exam: ExamRow, hashes: Collection[str]) -> None:
        """Take images, by their hashed UIDs, out of a locked exam whose files have gone."""
        self._correct(exam, ExamChange(None, may_add=False, rejected=hashes))

    def image_hashes(self, exam: ExamRow) -> set[str]:
        """The hashed UIDs of the images that the exam's result and crops were made from."""
        cropped = self.session.scalars(select(Crop.image_hash).filter_by(exam_id=exam.id))
        return {*cropped, *(view.uid for view in self.inputs(exam).views)}

    def inputs(self, exam: ExamRow) -> Inputs:
        """What the exam's last result was made from."""
        return Inputs.model_validate_json(rows.detail_of(self.session, exam).inputs)

    def delete(self, exam: ExamRow) -> None:
        """Delete a locked exam with its crops, reviews and shadow results."""
        self._drop_crops(exam)
        for table in (ReviewRow, ExamDetail):
            self.session.execute(delete(table).filter_by(exam_id=exam.id))
        self.session.delete(exam)

    def remove_files(self, spool: Spool) -> None:
        """Delete the crops whose rows the transaction has deleted."""
        for name in self.crop_files:
            spool.remove(name)

    def _withdraw_former_owners(self, study: Study, inputs: Inputs) -> None:
        """A PACS may move images to another study. While both have files, an admin chooses."""
        owners = select(ExamRow).where(ExamRow.study_uid != study.uid, ~ExamRow.has_files)
        theirs = select(Crop.exam_id).where(Crop.image_hash.in_(v.uid for v in inputs.views))
        owners = owners.where(ExamRow.id.in_(theirs)).with_for_update()
        for exam in self.session.scalars(owners).all():
            self.withdraw(exam, WithdrawalCause.IMAGES)
            detail = "the kept exam's result, as its images came in another study"
            record(self.session, exam.study_uid, Action.DELETED, detail)

    def _correct(self, exam: ExamRow, change: ExamChange) -> None:
        draft = change.draft
        earlier = self.inputs(exam)
        inputs = draft.inputs if draft and draft.inputs else Inputs()
        is_disproved = inputs.disprove(earlier, change.rejected)
        # A study that comes again after retention may get a version though nothing has changed.
        is_reissued = change.is_reprocessed or bool(draft and draft.version and exam.has_files)
        is_corrected = is_disproved or not inputs.has_order_of(earlier)
        is_lifted = draft and draft.inputs and (is_corrected or is_reissued)
        if exam.withdrawal == WithdrawalCause.ADMIN and not is_lifted:
            return
        # After retention, what comes may be a small part of what the exam was made from.
        is_whole = exam.has_files or not inputs.lacking(earlier, change.rejected)
        if draft and is_whole and (draft.inputs or not (exam.pictures or exam.withdrawal)):
            is_new = is_reissued or change.is_refreshed or exam.withdrawal or not draft.inputs
            if is_new or inputs.differ_from(earlier, change.rejected):
                self._replace(exam, draft)
            else:
                self._take_sources(exam, draft.sources)
        elif change.has_several_patients or _is_of_another(exam, draft):
            self.withdraw(exam, WithdrawalCause.PATIENT_IN_DOUBT)
        elif exam.has_files or is_disproved:
            self.withdraw(exam, WithdrawalCause.IMAGES)
        elif draft and draft.particulars.accession:
            exam.accession = draft.particulars.accession
        self._drop_unpaired(exam, change)

    def _replace(self, exam: ExamRow, draft: Draft) -> None:
        session = self.session
        result = draft.result
        pictures = hashed(repr(sorted((s.label, s.pixels) for s in draft.sources)))
        pictures = pictures if draft.sources else ""
        is_new = exam.id is None
        if not is_new and pictures != exam.pictures:
            self._drop_crops(exam)
        for column, value in asdict(draft.particulars).items():
            setattr(exam, column, value)
        exam.state = result.status
        exam.withdrawal = None
        exam.version = draft.version
        exam.pictures = pictures
        marks = [[(mark.lesion, mark.box) for mark in view.marks] for view in result.views]
        exam.marks = hashed(repr((pictures, marks)))
        if is_new:
            session.add(exam)
            session.flush()
            session.add(ExamDetail(exam_id=exam.id))
        self._set_result(exam, result)
        exam.detector_id, exam.classifier_id = (
            rows.model_id(self.database, session, model) if model else None
            for model in (draft.detector, draft.classifier)
        )
        rows.detail_of(self.session, exam).inputs = (draft.inputs or Inputs()).model_dump_json()
        self._take_sources(exam, draft.sources)

    def _set_result(self, exam: ExamRow, result: StudyResult | None) -> None:
        rows.set_scores(exam, result)
        refused = [RefusedView(v.laterality, v.code) for v in result.not_assessed] if result else []
        exam.refused = rows.REFUSED.dump_json(tuple(refused)).decode()
        exam.summary = (rows.Summary.of(result) if result else rows.Summary()).model_dump_json()
        rows.detail_of(self.session, exam).result = result.model_dump_json() if result else ""

    def _take_sources(self, exam: ExamRow, sources: Sequence[rows.Source]) -> None:
        """Note where the exam's images are now. Crops are due if those would add a picture."""
        detail = rows.detail_of(self.session, exam)
        detail.sources = rows.SOURCES.dump_json(tuple(sources)).decode()
        exam.has_files = True
        made = {view.label: view.low_energy_uid for view in rows.VIEWS.validate_json(detail.views)}
        if any(
            s.label not in made or s.low_energy_uid not in (None, made[s.label]) for s in sources
        ):
            exam.crops_due_at = time.time()

    def _drop_unpaired(self, exam: ExamRow, change: ExamChange) -> None:
        """Delete the crops of LE images that were rejected, or proved to be of another view."""
        detail = rows.detail_of(self.session, exam)
        sources = change.draft.sources if change.draft else ()
        partners = {source.label: source.low_energy_uid for source in sources}

        def is_unpaired(view: KeptView) -> bool:
            if not (uid := view.low_energy_uid):
                return False
            is_left_out = hashed(uid) in change.present and partners.get(view.label, uid) != uid
            return is_left_out or hashed(uid) in change.rejected

        views = rows.VIEWS.validate_json(detail.views)
        if labels := [view.label for view in views if is_unpaired(view)]:
            theirs = delete(Crop).filter_by(exam_id=exam.id, role=Role.LOW_ENERGY)
            theirs = theirs.where(Crop.label.in_(labels))
            self.crop_files += self.session.scalars(theirs.returning(Crop.file))
            views = tuple(v.without_low_energy() if v.label in labels else v for v in views)
            detail.views = rows.VIEWS.dump_json(views).decode()
            self.session.execute(delete(ShadowRow).filter_by(exam_id=exam.id))
            exam.shadows_due = True

    def _drop_crops(self, exam: ExamRow) -> None:
        session = self.session
        crops = delete(Crop).filter_by(exam_id=exam.id)
        self.crop_files += session.scalars(crops.returning(Crop.file))
        session.execute(delete(ShadowRow).filter_by(exam_id=exam.id))
        rows.set_views(exam, rows.detail_of(self.session, exam), ())


def _is_of_another(exam: ExamRow, draft: Draft | None) -> bool:
    patient_id = draft.particulars.patient_id if draft else ""
    return bool(patient_id and exam.patient_id and patient_id != exam.patient_id)
