"""The conditions under which a study's outbox is stopped."""

from sqlalchemy import exists, select

from cemnode.store.sql.tables import Delivery, DeliveryState, Image, OutputFile, Study, Version

IS_CONTESTED = exists().where(Image.study_id == Study.id, Image.is_contested).correlate(Study)
_IS_STOPPED = Study.is_stopped | Study.is_stale | IS_CONTESTED
# A withdrawal is right whatever becomes of its study.
_IS_HELD_BACK = (
    select(OutputFile.id)
    .join(Version)
    .join(Study)
    .where(OutputFile.id == Delivery.output_id, Version.withdrawal.is_(None), _IS_STOPPED)
    .correlate(Delivery)
    .exists()
)
MAY_GO = (Delivery.state == DeliveryState.PENDING) & ~_IS_HELD_BACK
