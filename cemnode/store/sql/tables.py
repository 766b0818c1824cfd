"""The tables. Any change here needs a migration. Times are seconds since the epoch."""

import hashlib
import time
from enum import StrEnum

from sqlalchemy import BigInteger, ForeignKey, Index, MetaData, Text, UniqueConstraint
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from cemnode.store.spool import StoredFile

OTHER_LABEL = "other object"
NOTE_LABEL = "rejection note"


def hashed(uid: str) -> str:
    """What stands for a UID in the rows that outlive a study."""
    return hashlib.sha256(uid.encode(errors="replace")).hexdigest()[:32]


class Base(DeclarativeBase):
    """The root of all tables."""

    # SQLite migrations can only alter constraints that have names.
    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(column_0_label)s",
            "uq": "uq_%(table_name)s_%(column_0_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "pk": "pk_%(table_name)s",
        }
    )


class Numbered(Base):
    """A table whose key is a serial number."""

    __abstract__ = True

    id: Mapped[int] = mapped_column(primary_key=True, sort_order=-1)


class Spooled(Numbered):
    """A table with a file in a spool for each row."""

    __abstract__ = True

    file: Mapped[str] = mapped_column(index=True)
    size: Mapped[int] = mapped_column(BigInteger, default=0)
    checksum: Mapped[int | None] = mapped_column(BigInteger)  # none if stored by 0.3.1 or earlier

    @property
    def stored(self) -> StoredFile:
        """The file as it was written."""
        return StoredFile(self.file, self.size, self.checksum)

    @stored.setter
    def stored(self, stored: StoredFile) -> None:
        self.file, self.size, self.checksum = stored

    def may_be(self, other: StoredFile) -> bool:
        """Whether nothing recorded says that this file was written with other bytes."""
        return self.size == other.size and self.checksum in (None, other.checksum)


class Request(StrEnum):
    """What an admin asked of a waiting study. None of them waits for more images."""

    NOW = "now"
    AGAIN = "again"  # issue a version even if nothing has changed
    WITHDRAW = "withdraw"


class Study(Numbered):
    """A study's place in the queue, and what lists show of it."""

    __tablename__ = "studies"

    uid: Mapped[str] = mapped_column(unique=True)
    waiting: Mapped[bool] = mapped_column(index=True)  # has objects that `result` does not cover
    waiting_since: Mapped[float] = mapped_column(default=0)
    request: Mapped[str | None]
    revision: Mapped[int]  # counts the changes to what must be analysed
    checked_revision: Mapped[int] = mapped_column(default=0)  # the last found not to be ready
    is_stopped: Mapped[bool] = mapped_column(default=False)  # no result leaves until it is verified
    is_stale: Mapped[bool] = mapped_column(default=False, index=True)  # held after a long stop
    last_received_at: Mapped[float] = mapped_column(index=True)
    last_sender: Mapped[str] = mapped_column(default="")
    status: Mapped[str | None] = mapped_column(index=True)  # its `State` when no work is left
    note: Mapped[str] = mapped_column(default="")  # why the result was not sent, or is late
    predates_retention: Mapped[bool] = mapped_column(default=False)
    is_kept: Mapped[bool] = mapped_column(default=False)  # an evaluation has taken its result
    patient_name: Mapped[str] = mapped_column(default="")
    patient_id: Mapped[str] = mapped_column(default="")
    accession: Mapped[str] = mapped_column(default="")
    study_date: Mapped[str] = mapped_column(default="")
    search_text: Mapped[str] = mapped_column(default="")


class Result(Numbered):
    """The result that pages show, as JSON; apart, so that searches read small rows."""

    __tablename__ = "results"

    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"), unique=True)
    content: Mapped[str] = mapped_column(Text)


class Image(Spooled):
    """A received object of any kind. Differing copies of one UID are all kept."""

    __tablename__ = "images"

    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"), index=True)
    uid: Mapped[str] = mapped_column(index=True)
    label: Mapped[str] = mapped_column(default="")  # its role, side and view
    sender: Mapped[str]
    received_at: Mapped[float]
    patient_name: Mapped[str] = mapped_column(default="")
    patient_id: Mapped[str] = mapped_column(default="", index=True)
    issuer: Mapped[str] = mapped_column(default="")  # of the Patient ID
    facts: Mapped[str | None] = mapped_column(Text)  # a `Copy`; none if stored by 0.3.1 or earlier
    held_for: Mapped[str | None] = mapped_column(index=True)  # its `Difference` from the first copy
    is_contested: Mapped[bool] = mapped_column(default=False, index=True)  # between studies

    @property
    def public_id(self) -> str:
        """Tells copies apart in pages. Unlike the row's number, it is never given to another."""
        return hashed(self.file)

    @property
    def is_cem(self) -> bool:
        """Whether it was a CEM image when it came."""
        return self.label not in (OTHER_LABEL, NOTE_LABEL)


class Rejection(Numbered):
    """An object that a note or an admin has rejected. It may come later, even after a deletion."""

    __tablename__ = "rejections"
    __table_args__ = (UniqueConstraint("study_hash", "object_hash"),)

    study_hash: Mapped[str]
    object_hash: Mapped[str]
    title: Mapped[str]  # of the note; empty for an admin's exclusion


class Version(Numbered):
    """A result or a withdrawal that was turned into DICOM objects, which never change."""

    __tablename__ = "versions"
    __table_args__ = (UniqueConstraint("study_id", "number"),)

    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"))
    number: Mapped[int]
    result: Mapped[str] = mapped_column(Text)  # as JSON; empty for a withdrawal
    created_at: Mapped[float]
    is_sendable: Mapped[bool] = mapped_column(default=True)  # false once it is replaced
    withdrawal: Mapped[str | None]  # its `WithdrawalCause`, if it is one
    patient_id: Mapped[str] = mapped_column(default="", index=True)
    subject: Mapped[str] = mapped_column(Text, default="{}")  # a `Subject`
    inputs: Mapped[str | None] = mapped_column(Text)  # `Inputs`; none if issued by 0.3.1 or earlier
    unbuilt: Mapped[str | None] = mapped_column(index=True)  # which outputs it lacks, and why
    outputs: Mapped[list["OutputFile"]] = relationship(lazy="selectin", order_by="OutputFile.id")


class OutputFile(Spooled):
    """A DICOM object of a version."""

    __tablename__ = "outputs"

    version_id: Mapped[int] = mapped_column(ForeignKey("versions.id"), index=True)
    kind: Mapped[str]
    sop_class_uid: Mapped[str]
    sop_instance_uid: Mapped[str]
    series_uid: Mapped[str]


class DeliveryState(StrEnum):
    """How far an object has got to a destination."""

    PENDING = "pending"
    SENT = "sent"
    FAILED = "failed"
    WITHHELD = "withheld"  # it must not go, and no result takes its place
    CANCELLED = "cancelled"  # a later version takes its place


UNDELIVERED = (DeliveryState.PENDING, DeliveryState.FAILED)


class Delivery(Numbered):
    """One object for one destination."""

    __tablename__ = "deliveries"
    __table_args__ = (Index("ix_deliveries_due", "state", "destination", "next_attempt_at"),)

    output_id: Mapped[int] = mapped_column(ForeignKey("outputs.id"), index=True)
    destination: Mapped[str]
    state: Mapped[str] = mapped_column(default=DeliveryState.PENDING)
    attempts: Mapped[int] = mapped_column(default=0)
    next_attempt_at: Mapped[float] = mapped_column(default=lambda: time.time())
    may_have_arrived: Mapped[bool] = mapped_column(default=False)  # even if never acknowledged
    failing_since: Mapped[float | None]
    last_error: Mapped[str | None]
    output: Mapped[OutputFile] = relationship(lazy="joined")


class Tombstone(Numbered):
    """What is remembered of a deleted study's reports."""

    __tablename__ = "tombstones"

    study_hash: Mapped[str] = mapped_column(unique=True)
    history: Mapped[str] = mapped_column(Text)


class Erasure(Numbered):
    """A patient whose objects the node no longer keeps."""

    __tablename__ = "erasures"

    patient_hash: Mapped[str] = mapped_column(unique=True)


class Event(Numbered):
    """A line of the audit trail. It holds no patient data, and outlives its study."""

    __tablename__ = "events"
    __table_args__ = (Index("ix_events_access", "user_name", "study_hash", "at"),)

    at: Mapped[float]
    study_hash: Mapped[str] = mapped_column(index=True)
    object_hash: Mapped[str]
    action: Mapped[str]
    detail: Mapped[str]
    user_name: Mapped[str | None]  # of the console's user who saw or tried something


class Refusal(Numbered):
    """Associations that were turned away, counted by who tried."""

    __tablename__ = "refusals"

    calling: Mapped[str]
    called: Mapped[str]
    address: Mapped[str]
    reason: Mapped[str]
    count: Mapped[int]
    last_at: Mapped[float]


class Lease(Base):
    """A job that one process has taken. It lapses unless that process renews it."""

    __tablename__ = "leases"

    name: Mapped[str] = mapped_column(primary_key=True)
    holder: Mapped[str]
    expires_at: Mapped[float]  # by the database's clock
    note: Mapped[str] = mapped_column(Text)


class FolderToken(Numbered):
    """Ties the database to its data folder, which holds the same token."""

    __tablename__ = "folder_token"

    token: Mapped[str]
