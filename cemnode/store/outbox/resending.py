"""Queue a study's objects again, at an admin's request."""

import time
from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from cemnode.analysis.results import StudyResult
from cemnode.config import Config
from cemnode.config.peers import Destination
from cemnode.errors import CemnodeError
from cemnode.reports.kinds import OVERLAYS, NoteKind
from cemnode.store.spool import Spool
from cemnode.store.sql.locking import outputs_of, reopen
from cemnode.store.sql.tables import (
    UNDELIVERED,
    Delivery,
    DeliveryState,
    OutputFile,
    Request,
    Study,
    Version,
)


def requeue(session: Session, spool: Spool, study: Study, config: Config, name: str) -> int:
    """See `Outbox.resend`. `study` is locked."""
    chosen = config.destinations_named(name)
    version = session.scalar(select(Version).filter_by(study_id=study.id, is_sendable=True))
    if not version:
        raise CemnodeError("this study has no result that may be sent")
    others = {to.name for to in config.destinations if to not in chosen}
    ours = Delivery.output_id.in_(outputs_of(study)), Delivery.destination.not_in(others)
    earlier = session.scalars(select(Delivery).where(*ours).order_by(Delivery.id)).all()
    gone = {each.destination for each in earlier} - {to.name for to in chosen}
    wanted = [(to.name, each) for to in chosen for each in _wanted(version, earlier, to, gone)]
    if not version.withdrawal:
        for to in chosen:
            _check_outputs(version, [d for d in earlier if d.destination in (to.name, *gone)], to)
    if not wanted:
        raise CemnodeError(f"version {version.number} has nothing for this destination")

    unsent = {(d.destination, d.output): d for d in earlier if d.state in UNDELIVERED}
    damaged = {output for _, output in wanted if not spool.is_intact(output.stored)}
    for destination, output in wanted:
        delivery = unsent.pop((destination, output), None)
        delivery = delivery or Delivery(destination=destination, output=output)
        # What is cancelled is owed again, be it a result or a withdrawal.
        delivery.state = DeliveryState.CANCELLED if output in damaged else DeliveryState.PENDING
        delivery.next_attempt_at = time.time()
        delivery.failing_since = None
        session.add(delivery)
    for delivery in unsent.values():
        delivery.state = DeliveryState.WITHHELD

    if damaged:
        reopen(study, Request.WITHDRAW if version.withdrawal else Request.AGAIN)
        return 0
    if study.is_stale or (study.is_stopped and not study.waiting):
        reopen(study, Request.NOW)  # only an analysis lets a stopped result go
    return len(wanted)


def _check_outputs(version: Version, earlier: Sequence[Delivery], to: Destination) -> None:
    """Refuse if `to` would get nothing, or lose what it is owed for a kind that was never built."""
    built = {output.kind for output in version.outputs}
    lacking = {kind for kind in to.outputs if kind not in built}
    if not any(view.marks for view in StudyResult.model_validate_json(version.result).views):
        lacking -= OVERLAYS
    owed = {
        d.output.kind for d in earlier if d.state in UNDELIVERED and d.output in version.outputs
    }
    drops_some = bool(owed - {*to.outputs, NoteKind.REJECTION})
    if lacking and (drops_some or built.isdisjoint(to.outputs)):
        raise CemnodeError(
            f"version {version.number} has no {' or '.join(sorted(lacking))}, which {to.name} "
            "takes; studies reprocess issues a new version"
        )


def _wanted(
    version: Version, earlier: Sequence[Delivery], to: Destination, gone: set[str]
) -> list[OutputFile]:
    """A withdrawal or a note goes only where it was meant to, or to what took that name's place."""
    outputs = [] if version.withdrawal else [o for o in version.outputs if o.kind in to.outputs]
    own = [each for each in earlier if each.destination in (to.name, *gone)]
    in_taken_kind = {each.output.version_id for each in own if each.output.kind in to.outputs}
    for delivery in own:
        output = delivery.output
        if output.kind == NoteKind.REJECTION:
            is_wanted = to.rejection_notes and delivery.state in UNDELIVERED
        elif output.kind not in to.outputs and output.version_id in in_taken_kind:
            is_wanted = False  # it may be refused for good, and another object says the same
        elif output.version_id == version.id:
            is_wanted = bool(version.withdrawal)
        else:  # of older versions, only withdrawals can still be owed
            is_wanted = delivery.state in UNDELIVERED
        if is_wanted and output not in outputs:
            outputs.append(output)
    return outputs
