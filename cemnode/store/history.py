"""What was reported of a study before, whether or not the study was deleted in between."""

from pydantic import BaseModel, Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from cemnode.analysis.results import StudyResult
from cemnode.reports.kinds import Issued, OutputKind
from cemnode.store.tables import Delivery, DeliveryState, Study, Tombstone, Version, hashed


class History(BaseModel):
    """A tombstone holds this as JSON, so fields can be added and never changed."""

    version: int = 0
    issued: tuple[Issued, ...] = ()  # of each kind the latest, which the next version replaces
    delivered_views: frozenset[str] | None = None  # of the latest report that got out, hashed
    latest: StudyResult | None = Field(default=None, exclude=True)


def hashed_views(result: StudyResult) -> frozenset[str]:
    return frozenset(hashed(view.recombined_uid) for view in result.views)


def buried_history(session: Session, study_uid: str) -> History:
    buried = session.scalar(select(Tombstone.history).filter_by(study_hash=hashed(study_uid)))
    return History.model_validate_json(buried) if buried else History()


def history_of(session: Session, study: Study) -> History:
    history = buried_history(session, study.uid)
    versions = select(Version).filter_by(study_id=study.id).order_by(Version.number)
    for version in session.scalars(versions).all():
        rows, result = version.outputs, StudyResult.model_validate_json(version.result)
        sent = select(Delivery.id).filter_by(state=DeliveryState.SENT)
        got_out = session.scalar(sent.where(Delivery.output_id.in_([row.id for row in rows])))
        # A version without marks has no presentation state, so an older one may be the latest.
        issued = [each for each in history.issued if each.kind not in {row.kind for row in rows}]
        issued += [
            Issued(OutputKind(row.kind), row.sop_class_uid, row.sop_instance_uid, row.series_uid)
            for row in rows
        ]
        history = History(
            version=version.number,
            issued=tuple(issued),
            delivered_views=hashed_views(result) if got_out else history.delivered_views,
            latest=result,
        )
    return history
