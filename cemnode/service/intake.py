"""Put a received object on disk and in the index."""

import filecmp
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy.exc import SQLAlchemyError

from cemnode.config import Limits
from cemnode.errors import CemnodeError, OutOfResources
from cemnode.net.inbox import Peer
from cemnode.pipeline.files import ImageFile
from cemnode.pipeline.study import Pipeline
from cemnode.service.metrics import Metrics
from cemnode.service.presence import Presence
from cemnode.store.audit import Action
from cemnode.store.data_folder import Store
from cemnode.store.images import Arrival
from cemnode.store.spool import Draft
from cemnode.store.tables import Image
from cemnode.study.conflicts import contradiction

BYTES_BETWEEN_DISK_CHECKS = 16_000_000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Intake:
    limits: Limits
    data: Store
    presence: Presence
    pipeline: Pipeline
    metrics: Metrics
    read: Callable[[Path], ImageFile]
    wake_scheduler: Callable[[], None]

    def begin(self, peer: Peer) -> "_Upload":
        return _Upload(self, peer)

    def ended(self, peer: Peer) -> None:
        if self.presence.transfers.ended(peer):
            self.wake_scheduler()
            with suppress(SQLAlchemyError):  # the notice then lapses
                self.presence.announce()

    def refused_object(self, peer: Peer, reason: str) -> None:
        log.warning("refused an object from %r: %s", peer.calling, reason)
        self.metrics.failure("object refused")
        with suppress(SQLAlchemyError):  # as on a full disk
            self.data.audit.note(
                "", Action.REFUSED, f"from {peer.calling} at {peer.address}: {reason}"
            )

    def turned_away(self, peer: Peer, reason: str) -> None:
        log.warning(
            "refused %r at %s calling %r: %s", peer.calling, peer.address, peer.called, reason
        )
        self.metrics.failure("association refused")
        with suppress(SQLAlchemyError):
            self.data.audit.turned_away(peer.calling, peer.called, peer.address, reason)

    def check_disk(self) -> None:
        if self.limits.is_low_disk(self.data.images.spool.free_bytes()):
            raise OutOfResources(f"low disk: under {self.limits.free_disk_megabytes} MB are free")

    def index(self, name: str, peer: Peer) -> None:
        """After a database error the file stays, since the commit may have gone through."""
        spool = self.data.images.spool
        try:
            file = self.read(spool.path(name))
            if self.presence.transfers.carried(peer, file.header.study_uid):
                self.presence.announce()
            is_kept = self._index(file, Arrival(file.header, name, peer.calling, peer.address))
        except CemnodeError:
            self._drop(name)
            raise
        if not is_kept:
            self._drop(name)

    def _index(self, file: ImageFile, arrival: Arrival) -> bool:
        header, images = file.header, self.data.images
        if not header.is_cem and images.is_own_output(header.study_uid, header.uid):
            return False
        while True:
            copies = images.copies_of(header.uid)
            paths = {copy: images.spool.path(copy.file) for copy in copies}
            if lost := [copy for copy, path in paths.items() if not path.exists()]:
                images.forget_lost(lost)
                continue
            if any(filecmp.cmp(path, file.path, shallow=False) for path in paths.values()):
                images.add_again(arrival)
                return False
            held_for = self._contradiction(file, copies)
            if not copies:
                self.pipeline.begin(file)
            if images.add(arrival, copies, held_for, self.limits.objects_per_study):
                break
        if held_for:
            log.warning("study %r: an image is held: %s", header.study_uid, held_for)
            self.metrics.failure("image held")
        return True

    def _contradiction(self, file: ImageFile, copies: Sequence[Image]) -> str | None:
        accepted = [copy for copy in copies if not copy.held_for]
        for copy in dict.fromkeys(accepted[:1] + accepted[-1:]):  # the first may be cut short
            earlier = self.read(self.data.images.spool.path(copy.file))
            difference = contradiction(earlier.header, file.header)
            if not difference and file.header.is_cem:
                difference = "pixels" * self.pipeline.pixels_differ(earlier.path, file.path)
            if difference:
                return f"its UID came before with other {difference}"
        return None

    def _drop(self, name: str) -> None:
        self.pipeline.forget(self.data.images.spool.path(name))
        self.data.images.spool.remove(name)


class _Upload:
    def __init__(self, intake: Intake, peer: Peer) -> None:
        self._intake, self._peer = intake, peer
        with _as_refusal():
            intake.check_disk()
            self._draft = Draft(intake.data.images.spool)
        intake.presence.transfers.upload_began(self, peer.calling)

    def write(self, data: bytes | memoryview) -> None:
        limits, before = self._intake.limits, self._draft.size
        if (after := before + len(data)) > limits.object_bytes:
            raise OutOfResources(f"the object is past the limit of {limits.object_megabytes} MB")
        with _as_refusal():
            if before // BYTES_BETWEEN_DISK_CHECKS != after // BYTES_BETWEEN_DISK_CHECKS:
                self._intake.check_disk()
            self._draft.write(data)

    def finish(self) -> None:
        with self._intake.metrics.timing("store"):
            with _as_refusal():
                (name,) = self._intake.data.images.spool.keep([self._draft])
            self._intake.index(name, self._peer)

    def discard(self) -> None:
        self._draft.discard()
        self._intake.presence.transfers.upload_ended(self)


@contextmanager
def _as_refusal() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutOfResources(f"cannot write to the disk: {error.strerror}") from error
