"""The index of what was received, and of what was concluded from it."""

import time
from dataclasses import dataclass

from sqlalchemy import select, update
from sqlalchemy.orm import Session, sessionmaker

from cemnode.analysis.results import StudyResult
from cemnode.store.tables import Delivery, DeliveryState, Image, OutputFile, Study, Version


@dataclass(frozen=True)
class Studies:
    sessions: sessionmaker[Session]

    def add_image(self, study_uid: str, uid: str, file: str, sender: str) -> None:
        now = time.time()
        with self.sessions.begin() as session:
            study = session.scalar(select(Study).filter_by(uid=study_uid))
            study = study or Study(uid=study_uid, revision=0)
            study.waiting, study.last_received_at = True, now
            study.revision += 1
            session.add(study)
            session.flush()
            session.add(
                Image(study_id=study.id, uid=uid, file=file, sender=sender, received_at=now)
            )

    def copies_of(self, uid: str) -> list[str]:
        with self.sessions() as session:
            return list(session.scalars(select(Image.file).filter_by(uid=uid)))

    def is_own_output(self, study_uid: str, uid: str) -> bool:
        query = select(OutputFile.id).filter_by(sop_instance_uid=uid).join(Version).join(Study)
        with self.sessions() as session:
            return session.scalar(query.where(Study.uid == study_uid)) is not None

    def files(self, study: Study) -> list[str]:
        with self.sessions() as session:
            query = select(Image.file).filter_by(study_id=study.id).order_by(Image.id)
            return list(session.scalars(query))

    def find(self, uid: str) -> Study | None:
        with self.sessions() as session:
            return session.scalar(select(Study).filter_by(uid=uid))

    def waiting(self) -> list[Study]:
        with self.sessions() as session:
            query = select(Study).filter_by(waiting=True).order_by(Study.last_received_at)
            return list(session.scalars(query))

    def versions(self, study: Study) -> list[Version]:
        with self.sessions() as session:
            query = select(Version).filter_by(study_id=study.id).order_by(Version.number)
            return list(session.scalars(query))

    def conclude(
        self,
        study: Study,
        result: StudyResult,
        new_rows: list[Version | Delivery],
        withhold_unsent: bool = False,
    ) -> bool:
        """Record the result with its outputs and deliveries, unless an object has come since."""
        with self.sessions.begin() as session:
            current = session.get_one(Study, study.id)
            if current.revision != study.revision:
                return False
            current.waiting = False
            current.status, current.result = result.status, result.model_dump_json()
            session.add_all(new_rows)
            if withhold_unsent:
                outputs = select(OutputFile.id).join(Version).where(Version.study_id == study.id)
                session.execute(
                    update(Delivery)
                    .where(Delivery.output_id.in_(outputs), Delivery.state == DeliveryState.PENDING)
                    .values(state=DeliveryState.WITHHELD)
                )
            return True
