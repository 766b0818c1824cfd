"""Put a received object on disk and in the index."""

import filecmp
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from sqlalchemy.exc import SQLAlchemyError

from cemnode.config import Limits
from cemnode.errors import OutOfResources
from cemnode.net.inbox import Peer
from cemnode.pipeline.files import ImageFile
from cemnode.pipeline.study import Pipeline
from cemnode.service.metrics import Failure, Metrics, Stage
from cemnode.service.presence import Presence
from cemnode.service.stored_files import StoredFiles
from cemnode.store.audit import Action
from cemnode.store.data_folder import Store
from cemnode.store.disputes import copy_of
from cemnode.store.images import Arrival, Filing
from cemnode.store.spool import Draft, StoredFile
from cemnode.store.sql.database import CommitInDoubt
from cemnode.store.sql.tables import Image
from cemnode.study.disputes import Copy, PixelDigest

BYTES_BETWEEN_DISK_CHECKS = 16_000_000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Intake:
    """The node's `Inbox`."""

    limits: Limits
    data: Store
    presence: Presence
    pipeline: Pipeline
    metrics: Metrics
    files: StoredFiles
    wake_scheduler: Callable[[], None]

    def begin(self, peer: Peer) -> "_Upload":
        """Start on an object. Raises `OutOfResources`."""
        return _Upload(self, peer)

    def ended(self, peer: Peer) -> None:
        """Let the studies that this association carried be analysed."""
        if self.presence.transfers.ended(peer):
            self.wake_scheduler()
            with suppress(SQLAlchemyError):  # the notice then lapses
                self.presence.announce()

    def refused_object(self, peer: Peer, reason: str) -> None:
        """Log, count and audit an object that was not stored."""
        log.warning("refused an object from %r: %s", peer.calling, reason)
        self.metrics.failure(Failure.OBJECT_REFUSED)
        with suppress(SQLAlchemyError):  # as on a full disk
            self.data.audit.note(
                "", Action.REFUSED, f"from {peer.calling} at {peer.address}: {reason}"
            )

    def turned_away(self, peer: Peer, reason: str) -> None:
        """Log and count an association that was refused."""
        log.warning(
            "refused %r at %s calling %r: %s", peer.calling, peer.address, peer.called, reason
        )
        self.metrics.failure(Failure.ASSOCIATION_REFUSED)
        with suppress(SQLAlchemyError):
            self.data.audit.turned_away(peer.calling, peer.called, peer.address, reason)

    def check_disk(self) -> None:
        """Raises `OutOfResources` if the disk is low."""
        if self.limits.is_low_disk(self.data.images.spool.free_bytes()):
            raise OutOfResources(f"low disk: under {self.limits.free_disk_megabytes} MB are free")

    def index(self, stored: StoredFile, peer: Peer) -> None:
        """Give a spooled file its row, or delete it if it is refused or adds nothing."""
        try:
            file = self.files.read(self.data.images.spool.path(stored.name))
            if self.presence.transfers.carried(peer, file.header.study_uid):
                self.presence.announce()
            arrival = Arrival(file.header, stored, peer.calling, peer.address)
            is_kept = self._index(file, arrival)
        except CommitInDoubt:
            raise  # the file may have its row; if not, housekeeping sweeps it
        except Exception:
            self._drop(stored.name)
            raise
        if not is_kept:
            self._drop(stored.name)

    def _index(self, file: ImageFile, arrival: Arrival) -> bool:
        header = file.header
        images = self.data.images
        if not header.is_cem and images.is_own_output(header.study_uid, header.uid):
            return False
        filing = Filing.OVERTAKEN
        while filing is Filing.OVERTAKEN:
            rows = images.copies_of(header.uid)
            alike = [row for row in rows if row.may_be(arrival.file)]
            is_known = any(self._has_same_bytes(row, file) for row in alike)
            if is_known and not self._undoes_correction(file, rows[-1]):
                images.add_again(arrival)
                return False
            lost = (r for r in alike if r.checksum and not self.files.intact(r, verify=True))
            if any(images.repair(row, arrival) for row in lost):
                return True
            # Only the latest files are read through, so that many copies cost little each.
            files = {row: self.files.intact(row, verify=row in rows[-2:]) for row in rows}
            damaged = [row for row, found in files.items() if not found]
            if damaged and images.forget_damaged(header.study_uid, damaged):
                continue
            if not rows:
                self.pipeline.begin(file)
            copy, earlier = self._facts(file, files)
            filing = images.add(arrival, copy, earlier, self.limits.objects_per_study)
        if filing is Filing.HELD:
            log.warning("study %r: an image is held, as it came before", header.study_uid)
            self.metrics.failure(Failure.IMAGE_HELD)
        return filing is not Filing.DISCARDED

    def _has_same_bytes(self, row: Image, file: ImageFile) -> bool:
        path = self.data.images.spool.path(row.file)
        return path.exists() and filecmp.cmp(path, file.path, shallow=False)

    def _undoes_correction(self, file: ImageFile, latest: Image) -> bool:
        """Whether a known CEM image changes the accession number back from its latest copy's."""
        header = file.header
        other = self.files.intact(latest)
        if not (header.is_cem and other and other.header.study_uid == header.study_uid):
            return False
        return len({header.listing.accession, other.header.listing.accession} - {""}) > 1

    def _facts(
        self, file: ImageFile, earlier: Mapping[Image, ImageFile | None]
    ) -> tuple[Copy, dict[int, Copy | None]]:
        """What to compare of an arrival, and of the earlier objects with its UID by row."""
        intact = {row: each for row, each in earlier.items() if each}
        digests = {each.path: copy_of(row, "").digest for row, each in intact.items()}
        unhashed = [each for each in (*intact.values(), file) if not digests.get(each.path)]
        if earlier:
            hashed = self.pipeline.digests([each for each in unhashed if each.header.is_cem])
            # Likenesses are left to the analysis, which knows between which images they count.
            digests |= {path: PixelDigest(d.exact) for path, d in hashed.items() if d}
        copies = {
            row.id: Copy.of(each.header, digests[each.path]) if each else None
            for row, each in earlier.items()
        }
        return Copy.of(file.header, digests.get(file.path)), copies

    def _drop(self, name: str) -> None:
        self.pipeline.early.forget(self.data.images.spool.path(name))
        self.data.images.spool.remove(name)


class _Upload:
    def __init__(self, intake: Intake, peer: Peer) -> None:
        self._intake = intake
        self._peer = peer
        with _as_refusal():
            intake.check_disk()
            self._draft = Draft(intake.data.images.spool)
        intake.presence.transfers.upload_began(self, peer.calling)

    def write(self, data: bytes | memoryview) -> None:
        limits = self._intake.limits
        before = self._draft.size
        if (after := before + len(data)) > limits.object_bytes:
            raise OutOfResources(f"the object is past the limit of {limits.object_megabytes} MB")
        with _as_refusal():
            if before // BYTES_BETWEEN_DISK_CHECKS != after // BYTES_BETWEEN_DISK_CHECKS:
                self._intake.check_disk()
            self._draft.write(data)

    def finish(self) -> None:
        with self._intake.metrics.timing(Stage.STORE):
            with _as_refusal():
                (stored,) = self._intake.data.images.spool.keep([self._draft])
            self._intake.index(stored, self._peer)

    def discard(self) -> None:
        self._draft.discard()
        self._intake.presence.transfers.upload_ended(self)


@contextmanager
def _as_refusal() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutOfResources(f"cannot write to the disk: {error.strerror}") from error
