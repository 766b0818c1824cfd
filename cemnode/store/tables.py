"""The tables. Any change here needs a migration. Times are seconds since the epoch."""

from enum import StrEnum

from sqlalchemy import ForeignKey, Index, MetaData, Text, UniqueConstraint
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship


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

    id: Mapped[int] = mapped_column(primary_key=True, sort_order=-1)


class Study(Base):
    __tablename__ = "studies"

    uid: Mapped[str] = mapped_column(unique=True)
    waiting: Mapped[bool] = mapped_column(index=True)  # has objects that `result` does not cover
    revision: Mapped[int]  # counts the objects received
    last_received_at: Mapped[float]
    status: Mapped[str | None]
    result: Mapped[str | None] = mapped_column(Text)  # the latest, as JSON


class Image(Base):
    """A received object of any kind. Differing copies of one UID are all kept."""

    __tablename__ = "images"

    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"), index=True)
    uid: Mapped[str] = mapped_column(index=True)
    file: Mapped[str]
    sender: Mapped[str]
    received_at: Mapped[float]


class Version(Base):
    """A result that was turned into DICOM objects."""

    __tablename__ = "versions"
    __table_args__ = (UniqueConstraint("study_id", "number"),)

    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"))
    number: Mapped[int]
    fingerprint: Mapped[str]
    result: Mapped[str] = mapped_column(Text)
    created_at: Mapped[float]
    outputs: Mapped[list["OutputFile"]] = relationship(lazy="selectin", order_by="OutputFile.id")


class OutputFile(Base):
    __tablename__ = "outputs"

    version_id: Mapped[int] = mapped_column(ForeignKey("versions.id"), index=True)
    kind: Mapped[str]
    sop_class_uid: Mapped[str]
    sop_instance_uid: Mapped[str]
    series_uid: Mapped[str]
    file: Mapped[str]


class DeliveryState(StrEnum):
    PENDING = "pending"
    SENT = "sent"
    WITHHELD = "withheld"


class Delivery(Base):
    __tablename__ = "deliveries"
    __table_args__ = (Index("ix_deliveries_due", "destination", "state", "next_attempt_at"),)

    output_id: Mapped[int] = mapped_column(ForeignKey("outputs.id"), index=True)
    destination: Mapped[str]
    state: Mapped[str] = mapped_column(default=DeliveryState.PENDING)
    attempts: Mapped[int] = mapped_column(default=0)
    next_attempt_at: Mapped[float] = mapped_column(default=0)
    last_error: Mapped[str | None]
    output: Mapped[OutputFile] = relationship(lazy="joined")
