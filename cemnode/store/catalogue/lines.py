"""A study as the console and `cemnode studies --json` show it."""

from datetime import UTC, datetime
from typing import ClassVar

from pydantic import BaseModel

from cemnode.analysis.results import StudyResult
from cemnode.reports.kinds import WithdrawalCause
from cemnode.store.states import State


def moment(seconds: float) -> datetime:
    """A stored time, in the node's time zone."""
    return datetime.fromtimestamp(seconds, UTC).astimezone()


class StudyLine(BaseModel):
    """A study in a list."""

    uid: str
    state: State
    patient_name: str
    patient_id: str
    accession: str
    study_date: str
    sender: str
    last_received: datetime
    note: str


class ImageLine(BaseModel):
    """A received object, and what became of it."""

    uid: str
    label: str
    use: str
    is_held: bool
    is_note: bool  # a rejection note
    is_rejected: bool  # by a note
    is_excluded: bool  # by an admin


class CopyLine(BaseModel):
    """One of the copies of an image that contradict each other."""

    BIRTH_DATE: ClassVar[str] = "Birth date"  # the name in `differing` whose value is a DICOM date

    id: str  # names its picture in the console
    study_uid: str
    uid: str
    received: datetime
    sender: str
    label: str
    differing: dict[str, str]  # the values in which the copies differ, by name


class PatientLine(BaseModel):
    """One of the patients of a study that has several."""

    name: str
    id: str
    issuer: str
    birth_date: str
    uids: list[str]  # of the objects that name this patient


class DeliveryLine(BaseModel):
    """One object for one destination."""

    destination: str
    version: int
    resend: int  # 0 for the first sending of this version, and 1 for the first resend
    output: str
    state: str
    attempts: int
    next_attempt: datetime | None
    error: str | None


class EventLine(BaseModel):
    """A line of the audit trail."""

    at: datetime
    action: str
    detail: str


class StudyDetail(StudyLine):
    """All there is to know of one study."""

    next_step: str = ""  # what an admin should do, if anything
    is_stale: bool  # it is held because it waited for over a day
    version: int | None  # the one in force
    withdrawal: WithdrawalCause | None  # if that version is one
    result: StudyResult | None
    disputes: list[list[CopyLine]]  # for each disputed image its copies, in order of arrival
    shown: str  # stands for exactly these copies
    patients: list[PatientLine]  # empty unless there are several; the one with most objects first
    images: list[ImageLine]
    deliveries: list[DeliveryLine]
    timeline: list[EventLine]
