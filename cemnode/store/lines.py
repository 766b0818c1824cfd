"""A study as the console and `cemnode studies --json` show it."""

from datetime import datetime

from pydantic import BaseModel

from cemnode.analysis.results import StudyResult
from cemnode.store.states import State


class StudyLine(BaseModel):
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
    uid: str
    label: str
    use: str
    is_held: bool


class DeliveryLine(BaseModel):
    destination: str
    version: int
    output: str
    state: str
    attempts: int
    next_attempt: datetime | None
    error: str | None


class EventLine(BaseModel):
    at: datetime
    action: str
    detail: str


class StudyDetail(StudyLine):
    result: StudyResult | None
    images: list[ImageLine]
    deliveries: list[DeliveryLine]
    timeline: list[EventLine]
