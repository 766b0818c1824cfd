"""The tables. Any change here needs a migration. Times are seconds since the epoch."""

import hashlib
from enum import StrEnum

from sqlalchemy import ForeignKey, Index, MetaData, Text, UniqueConstraint
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship


def hashed(uid: str) -> str:
    """What stands for a UID in the rows that outlive a study."""
    return hashlib.sha256(uid.encode(errors="replace")).hexdigest()[:32]


class Base(DeclarativeBase):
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
    __abstract__ = True

    id: Mapped[int] = mapped_column(primary_key=True, sort_order=-1)


class Request(StrEnum):
    NOW = "now"  # do not wait for more images
    AGAIN = "again"  # and issue a version even if nothing has changed


class Study(Numbered):
    __tablename__ = "studies"

    uid: Mapped[str] = mapped_column(unique=True)
    waiting: Mapped[bool] = mapped_column(index=True)  # has objects that `result` does not cover
    waiting_since: Mapped[float] = mapped_column(default=0)
    request: Mapped[str | None]
    revision: Mapped[int]  # counts the changes to what must be analysed
    last_received_at: Mapped[float] = mapped_column(index=True)
    last_sender: Mapped[str] = mapped_column(default="")
    status: Mapped[str | None] = mapped_column(index=True)
    note: Mapped[str] = mapped_column(default="")  # why the result was not sent, or is late
    predates_retention: Mapped[bool] = mapped_column(default=False)
    patient_name: Mapped[str] = mapped_column(default="")
    patient_id: Mapped[str] = mapped_column(default="")
    accession: Mapped[str] = mapped_column(default="")
    study_date: Mapped[str] = mapped_column(default="")
    search_text: Mapped[str] = mapped_column(default="")


class Result(Numbered):
    """A study's latest result as JSON; apart, so that searches read small rows."""

    __tablename__ = "results"

    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"), unique=True)
    content: Mapped[str] = mapped_column(Text)


class Image(Numbered):
    """A received object of any kind. Differing copies of one UID are all kept."""

    __tablename__ = "images"

    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"), index=True)
    uid: Mapped[str] = mapped_column(index=True)
    file: Mapped[str] = mapped_column(index=True)
    label: Mapped[str] = mapped_column(default="")  # its role, side and view
    sender: Mapped[str]
    received_at: Mapped[float]
    held_for: Mapped[str | None] = mapped_column(index=True)  # how it contradicts an earlier copy


class Version(Numbered):
    """A result that was turned into DICOM objects."""

    __tablename__ = "versions"
    __table_args__ = (UniqueConstraint("study_id", "number"),)

    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"))
    number: Mapped[int]
    result: Mapped[str] = mapped_column(Text)
    created_at: Mapped[float]
    is_sendable: Mapped[bool] = mapped_column(default=True)  # not once a second patient has come
    outputs: Mapped[list["OutputFile"]] = relationship(lazy="selectin", order_by="OutputFile.id")


class OutputFile(Numbered):
    __tablename__ = "outputs"

    version_id: Mapped[int] = mapped_column(ForeignKey("versions.id"), index=True)
    kind: Mapped[str]
    sop_class_uid: Mapped[str]
    sop_instance_uid: Mapped[str]
    series_uid: Mapped[str]
    file: Mapped[str] = mapped_column(index=True)


class DeliveryState(StrEnum):
    PENDING = "pending"
    SENT = "sent"
    FAILED = "failed"
    WITHHELD = "withheld"


UNDELIVERED = (DeliveryState.PENDING, DeliveryState.FAILED)


class Delivery(Numbered):
    __tablename__ = "deliveries"
    __table_args__ = (Index("ix_deliveries_due", "state", "destination", "next_attempt_at"),)

    output_id: Mapped[int] = mapped_column(ForeignKey("outputs.id"), index=True)
    destination: Mapped[str]
    state: Mapped[str] = mapped_column(default=DeliveryState.PENDING)
    attempts: Mapped[int] = mapped_column(default=0)
    next_attempt_at: Mapped[float] = mapped_column(default=0)
    failing_since: Mapped[float | None]
    last_error: Mapped[str | None]
    output: Mapped[OutputFile] = relationship(lazy="joined")


class Tombstone(Numbered):
    """What is remembered of a deleted study's reports."""

    __tablename__ = "tombstones"

    study_hash: Mapped[str] = mapped_column(unique=True)
    history: Mapped[str] = mapped_column(Text)


class Event(Numbered):
    """A line of the audit trail. It holds no patient data, and outlives its study."""

    __tablename__ = "events"

    at: Mapped[float]
    study_hash: Mapped[str] = mapped_column(index=True)
    object_hash: Mapped[str]
    action: Mapped[str]
    detail: Mapped[str]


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
