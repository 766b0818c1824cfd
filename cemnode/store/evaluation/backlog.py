"""What is done for an exam after its result has left: first its crops, then its shadows."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from sqlalchemy import delete, exists, select, update
from sqlalchemy.orm import Session, aliased

from cemnode.analysis.results import StudyResult
from cemnode.evaluation.crops import KeptView
from cemnode.evaluation.exams import KeptModel
from cemnode.store.evaluation import rows
from cemnode.store.spool import Spool, StoredFile
from cemnode.store.sql.database import Database
from cemnode.store.sql.evaluation_tables import Crop, ExamDetail, ExamRow, ModelRow, ShadowRow
from cemnode.store.sql.tables import Image, hashed
from cemnode.study.roles import Role

RETRY_SECONDS = 60

ModelPair = tuple[KeptModel, KeptModel]  # detector and classifier


@dataclass(frozen=True)
class CropJob:
    """An exam whose crops are due."""

    study_uid: str
    due_at: float
    sources: Sequence[rows.Source]
    files: Mapping[str, StoredFile]  # those of `sources` that the spool still has, by name


@dataclass(frozen=True)
class Backlog:
    """Work that was overtaken by a correction or a deletion is not stored."""

    database: Database
    spool: Spool

    def next_crops(self) -> CropJob | None:
        """The exam that has waited longest for its crops."""
        query = select(ExamRow.study_uid, ExamRow.crops_due_at, ExamDetail.sources).join(ExamDetail)
        now = time.time()
        # One that is due much later was noted before the clock was set back.
        is_due = (ExamRow.crops_due_at <= now) | (ExamRow.crops_due_at > now + 2 * RETRY_SECONDS)
        query = query.where(is_due).order_by(ExamRow.crops_due_at)
        with self.database.read() as session:
            if not (found := session.execute(query.limit(1)).first()):
                return None
            sources = rows.SOURCES.validate_json(found.sources)
            names = [name for each in sources for name in (each.recombined, each.low_energy)]
            images = session.scalars(select(Image).where(Image.file.in_(filter(None, names))))
            files = {image.file: image.stored for image in images}
        return CropJob(found.study_uid, found.crops_due_at, sources, files)

    def postpone(self, job: CropJob) -> None:
        """Let the other exams go first, and try this one again in a while."""
        same = update(ExamRow).filter_by(study_uid=job.study_uid, crops_due_at=job.due_at)
        with self.database.write() as session:
            session.execute(same.values(crops_due_at=time.time() + RETRY_SECONDS))

    def has_crops_due(self, study_uid: str) -> bool:
        """Whether this study's exam still waits for its crops."""
        with self.database.read() as session:
            due = select(ExamRow.crops_due_at).filter_by(study_uid=study_uid)
            return session.scalar(due) is not None

    def store_crops(
        self, job: CropJob, made: Sequence[tuple[KeptView, Mapping[Role, StoredFile]]]
    ) -> None:
        """Give spooled crops their rows, in the place of earlier ones of the same views."""
        unused = [file.name for _, files in made for file in files.values()]
        with self.database.write() as session:
            exam = rows.locked_exam(session, job.study_uid)
            if exam and exam.crops_due_at == job.due_at:
                unused = _replace_crops(session, exam, job, made)
        for name in unused:
            self.spool.remove(name)

    def next_shadows(self) -> str | None:
        """The study UID of the oldest exam that the running node's shadows have yet to see."""
        query = select(ExamRow.study_uid).filter_by(shadows_due=True).order_by(ExamRow.id)
        with self.database.read() as session:
            return session.scalar(query.limit(1))

    def end_shadows(self, study_uid: str, views: Sequence[KeptView]) -> None:
        """Note that every shadow was tried on the exam while it had these `views`."""
        with self.database.write() as session:
            if exam := _with_views(session, study_uid, views):
                exam.shadows_due = False

    def lacking(
        self, name: str, models: ModelPair | None, first: date | None, last: date | None
    ) -> list[str]:
        """The exams of these days that have crops, and no result of this shadow with `models`."""
        query = select(ExamRow.study_uid).where(ExamRow.digests != "")
        query = query.where(ExamRow.day.between(first or date.min, last or date.max))
        if models:
            detector = aliased(ModelRow)
            classifier = aliased(ModelRow)
            is_done = exists().where(
                ShadowRow.exam_id == ExamRow.id,
                ShadowRow.name == name,
                ShadowRow.detector_id == detector.id,
                ShadowRow.classifier_id == classifier.id,
                detector.digest == models[0].digest,
                classifier.digest == models[1].digest,
            )
            query = query.where(~is_done)
        with self.database.read() as session:
            return list(session.scalars(query.order_by(ExamRow.day, ExamRow.id)))

    def store_shadow(
        self, name: str, models: ModelPair, views: Sequence[KeptView], result: StudyResult
    ) -> None:
        """Store what a shadow made of `views`, in the place of its earlier result."""
        with self.database.write() as session:
            if not (exam := _with_views(session, result.study_instance_uid, views)):
                return
            session.execute(delete(ShadowRow).filter_by(exam_id=exam.id, name=name))
            row = ShadowRow(exam_id=exam.id, name=name, result=result.model_dump_json())
            row.detector_id = rows.model_id(self.database, session, models[0])
            row.classifier_id = rows.model_id(self.database, session, models[1])
            rows.set_scores(row, result)
            session.add(row)

    def register(self, models: Sequence[KeptModel]) -> None:
        """Record these bundles, and bring up to date whom the known ones learned from."""
        with self.database.write() as session:
            for model in models:
                row = session.get_one(ModelRow, rows.model_id(self.database, session, model))
                row.trained_on = rows.trained_on_text(model)


def _with_views(session: Session, study_uid: str, views: Sequence[KeptView]) -> ExamRow | None:
    """The locked exam, if its crops are still those of `views`."""
    exam = rows.locked_exam(session, study_uid)
    stored = exam and session.scalar(select(ExamDetail.views).filter_by(exam_id=exam.id))
    return exam if stored and rows.VIEWS.validate_json(stored) == tuple(views) else None


def _replace_crops(
    session: Session,
    exam: ExamRow,
    job: CropJob,
    made: Sequence[tuple[KeptView, Mapping[Role, StoredFile]]],
) -> list[str]:
    """Returns the names of the files that were replaced."""
    detail = rows.detail_of(session, exam)
    views = {view.label: view for view in rows.VIEWS.validate_json(detail.views)}
    replaced: list[str] = []
    for view, files in made:
        earlier = views.get(view.label)
        if earlier and len(earlier.roles) > len(view.roles):  # its LE image did not come again
            replaced += [file.name for file in files.values()]
            continue
        old = delete(Crop).filter_by(exam_id=exam.id, label=view.label)
        replaced += session.scalars(old.returning(Crop.file))
        views[view.label] = view
        for role, file in files.items():
            crop = Crop(exam_id=exam.id, label=view.label, role=role, stored=file)
            crop.image_hash = hashed(view.uids[role])
            session.add(crop)
    session.execute(delete(ShadowRow).filter_by(exam_id=exam.id))
    rows.set_views(exam, detail, [views[s.label] for s in job.sources if s.label in views])
    return replaced
