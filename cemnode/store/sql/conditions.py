"""The conditions under which a study's result is in doubt, and may be neither sent nor used."""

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

_DISPUTED = select(Image.study_id).where((Image.held_for > "") | Image.is_contested.is_(True))
UNSETTLED_UIDS = select(Study.uid).where(Study.is_stopped | Study.id.in_(_DISPUTED))
