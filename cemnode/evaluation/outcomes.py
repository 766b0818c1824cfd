"""Which exam each row of pathology or follow-up belongs to, and what each breast then had."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from enum import Enum, auto
from typing import NamedTuple

from cemnode.evaluation.exams import SIDES, Exam, Pathology

_SEVERITY = {pathology: rank for rank, pathology in enumerate(Pathology)}


class Outcome(NamedTuple):
    """What a sheet says of one breast. It needs a Patient ID or an accession number."""

    patient_id: str
    accession: str
    side: str  # L or R, or empty if the sheet gave none
    day: date | None
    pathology: Pathology
    is_follow_up: bool = False  # it rests on time without a cancer, and not on tissue


class Window(NamedTuple):
    """How far in days an outcome may lie from its exam."""

    before: int  # a biopsy that led to the exam
    after: int
    follow_up: int  # the least time after which "no cancer" says something of the exam


class Fit(Enum):
    """How an outcome relates to the kept exams."""

    ONE = auto()
    NEAREST = auto()  # several fit, and it counts for the one nearest before its date
    SEVERAL = auto()  # it counts for none
    NO_PATIENT = auto()
    NO_ACCESSION = auto()  # its patient has exams, but none with this accession number
    OUTSIDE_WINDOW = auto()
    TOO_EARLY = auto()  # a follow-up


def patient_key(identifier: str) -> str:
    """What remains of an ID or an accession number whatever a spreadsheet did to it."""
    return identifier.lstrip("0") or identifier[:1]


class Matcher:
    """Finds the one exam that an outcome counts for."""

    def __init__(self, exams: Iterable[Exam], window: Window) -> None:
        self._window = window
        self._by_patient: dict[str, list[Exam]] = defaultdict(list)
        self._by_accession: dict[str, list[Exam]] = defaultdict(list)
        for exam in exams:
            self._by_patient[patient_key(exam.patient_id)].append(exam)
            self._by_accession[patient_key(exam.accession)].append(exam)

    def match(self, outcome: Outcome) -> tuple[Fit, Exam | None]:
        """An accession number names its exam whatever the date. Otherwise the date chooses."""
        if outcome.patient_id:
            exams = self._by_patient.get(patient_key(outcome.patient_id), [])
            exams = [exam for exam in exams if exam.patient_id == outcome.patient_id] or exams
        else:
            exams = self._by_accession.get(patient_key(outcome.accession), [])
        if not exams:
            return Fit.NO_PATIENT, None
        if outcome.accession:
            key = patient_key(outcome.accession)
            exams = [exam for exam in exams if patient_key(exam.accession) == key]
            exams = [exam for exam in exams if exam.accession == outcome.accession] or exams
            if not exams:
                return Fit.NO_ACCESSION, None
        if len(exams) > 1 and _are_of_several_patients(exams):
            return Fit.SEVERAL, None
        if outcome.day:
            return self._by_date(outcome, outcome.day, exams)
        return (Fit.ONE, exams[0]) if len(exams) == 1 else (Fit.SEVERAL, None)

    def _by_date(self, outcome: Outcome, day: date, exams: list[Exam]) -> tuple[Fit, Exam | None]:
        window = self._window
        rests_on_time = outcome.is_follow_up and outcome.pathology is not Pathology.MALIGNANT
        if rests_on_time:
            exams = [exam for exam in exams if (day - exam.day).days >= window.follow_up]
            if not exams:
                return Fit.TOO_EARLY, None
        elif not outcome.accession:
            exams = [e for e in exams if -window.before <= (day - e.day).days <= window.after]
            if not exams:
                return Fit.OUTSIDE_WINDOW, None
        if len(exams) == 1:
            return Fit.ONE, exams[0]
        days = [exam.day for exam in exams]
        nearest = max((each for each in days if each <= day), default=min(days))
        if days.count(nearest) > 1:
            return Fit.SEVERAL, None
        return Fit.NEAREST, exams[days.index(nearest)]


def with_outcomes(exams: Sequence[Exam], outcomes: Iterable[Outcome], window: Window) -> list[Exam]:
    """`exams` with their `outcomes` filled. Each patient's exams must all be among them."""
    matcher = Matcher(exams, window)
    matched: dict[str, list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        if exam := matcher.match(outcome)[1]:
            matched[exam.study_uid].append(outcome)
    return [
        exam._replace(outcomes=by_breast(own)) if (own := matched.get(exam.study_uid)) else exam
        for exam in exams
    ]


def by_breast(outcomes: Sequence[Outcome]) -> dict[str, Pathology]:
    """The most severe of one exam's outcomes, by side.

    Without a side, "normal" holds for both breasts, and a lesion says nothing of either. While a
    cancer has no side, neither breast counts as free of it.
    """
    worst: dict[str, Pathology] = {}
    for outcome in outcomes:
        is_for_both = not outcome.side and outcome.pathology is Pathology.NORMAL
        for side in SIDES if is_for_both else (outcome.side,):
            if side not in worst or _SEVERITY[outcome.pathology] > _SEVERITY[worst[side]]:
                worst[side] = outcome.pathology
    if worst.pop("", None) is Pathology.MALIGNANT:
        return {side: each for side, each in worst.items() if each is Pathology.MALIGNANT}
    return worst


def _are_of_several_patients(exams: Sequence[Exam]) -> bool:
    issuers = {exam.issuer for exam in exams} - {""}
    return len(issuers) > 1 or len({exam.patient_id for exam in exams}) > 1
