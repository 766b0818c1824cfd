"""Which exam each row of pathology or follow-up belongs to, and what each breast then had."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from enum import Enum, auto
from typing import NamedTuple

from cemnode.evaluation.exams import Exam, Pathology
from cemnode.evaluation.sheets.diagnoses import Diagnosis, worst
from cemnode.evaluation.sheets.identifiers import loose_id

_PATHOLOGIES = {
    Diagnosis.NORMAL: Pathology.NORMAL,
    Diagnosis.BENIGN: Pathology.BENIGN,
    Diagnosis.HIGH_RISK: Pathology.BENIGN,
    Diagnosis.MALIGNANT: Pathology.MALIGNANT,
}


class KeptOutcome(NamedTuple):
    """What a sheet said of one breast of one patient."""

    patient_id: str  # as in the sheet
    side: str
    diagnosis: Diagnosis
    day: date | None = None  # of the biopsy or the follow-up
    is_follow_up: bool = False
    # Any of these three names the exam, however far it lies from `day`.
    study_uid: str = ""
    accession: str = ""
    study_date: date | None = None
    is_verbatim: bool = False  # the sheet kept leading zeros, so 7 is not 007 if both are known
    may_be_study_date: bool = False  # the heading of `day` did not say what it is the date of


class Window(NamedTuple):
    """How far in days an outcome may lie from its exam."""

    before: int  # a biopsy that led to the exam
    after: int
    follow_up: int  # the least time after which "no cancer" says something of the exam


class Fit(Enum):
    """How an outcome relates to the kept exams."""

    ONE = auto()
    NEAREST = auto()  # several fit, and it counts for the last one before its date
    SEVERAL = auto()  # it counts for none
    SEVERAL_PATIENTS = auto()
    NO_PATIENT = auto()
    NOT_NAMED = auto()  # its patient has exams, but not the one that it names
    OUTSIDE_WINDOW = auto()
    TOO_EARLY = auto()  # a follow-up


class Matcher:
    """Finds the one exam that an outcome counts for. It needs all exams of each patient."""

    def __init__(self, exams: Iterable[Exam], window: Window) -> None:
        self._window = window
        self._by_id: dict[str, list[Exam]] = defaultdict(list)
        for exam in exams:
            self._by_id[loose_id(exam.patient_id)].append(exam)

    def match(self, outcome: KeptOutcome) -> tuple[Fit, Exam | None]:
        """How the outcome fits, and its exam if it counts for one."""
        if not (exams := self._of_patient(outcome)):
            return Fit.NO_PATIENT, None
        is_named = bool(outcome.study_uid or outcome.accession or outcome.study_date)
        if is_named and not (exams := [exam for exam in exams if _is_named(exam, outcome)]):
            return Fit.NOT_NAMED, None
        if len(exams) > 1 and _are_of_several_patients(exams):
            return Fit.SEVERAL_PATIENTS, None
        if not (day := outcome.day):
            return _only(exams, outcome.side, Fit.ONE)
        if outcome.is_follow_up and outcome.diagnosis is not Diagnosis.MALIGNANT:
            fitting = [exam for exam in exams if (day - exam.day).days >= self._window.follow_up]
            if outcome.may_be_study_date and not fitting:
                fitting = [exam for exam in exams if exam.day == day]
            if not (exams := fitting):
                return Fit.TOO_EARLY, None
        elif not is_named and not (exams := self._near(exams, day)):
            return Fit.OUTSIDE_WINDOW, None
        if len(exams) == 1:
            return Fit.ONE, exams[0]
        nearest = _nearest(exams, day)
        if not any(outcome.side in exam.breasts for exam in nearest):
            # Such as the images of the biopsy itself, or further views of the other breast.
            recent = [e for e in exams if 0 <= (nearest[0].day - e.day).days <= self._window.before]
            nearest = _nearest([e for e in recent if outcome.side in e.breasts], day) or nearest
        return _only(nearest, outcome.side, Fit.NEAREST)

    def rivals(self, outcome: KeptOutcome, matched: Exam | None) -> list[Exam]:
        """The patient's other exams at which a cancer may have been there, or under treatment."""
        others = [exam for exam in self._of_patient(outcome) if exam is not matched]
        day = outcome.day or (matched.day if matched else outcome.study_date)
        span = max(self._window.before, self._window.after)
        return [exam for exam in others if not day or abs((day - exam.day).days) <= span]

    def _of_patient(self, outcome: KeptOutcome) -> list[Exam]:
        patient_id = outcome.patient_id
        exams = self._by_id.get(loose_id(patient_id), [])
        if len(exams) > 1 and (outcome.is_verbatim or not patient_id.isdigit()):
            return [exam for exam in exams if exam.patient_id == patient_id] or exams
        return exams

    def _near(self, exams: Iterable[Exam], day: date) -> list[Exam]:
        window = self._window
        return [exam for exam in exams if -window.before <= (day - exam.day).days <= window.after]


def with_outcomes(
    exams: Sequence[Exam], outcomes: Sequence[KeptOutcome], window: Window
) -> Sequence[Exam]:
    """`exams` with their `outcomes`: for each breast, the most serious of those that count for it.

    One that is inconclusive leaves the breast unknown, unless another shows a cancer. So does
    a cancer that counts for another exam, or for none, if it may have been there at this one.
    """
    if not outcomes:
        return exams
    matcher = Matcher(exams, window)
    diagnoses: dict[str, dict[str, Diagnosis]] = defaultdict(dict)

    def note(exam: Exam, side: str, diagnosis: Diagnosis) -> None:
        own = diagnoses[exam.study_uid]
        own[side] = (side in own and worst([own[side], diagnosis])) or diagnosis

    for outcome in outcomes:
        if exam := matcher.match(outcome)[1]:
            note(exam, outcome.side, outcome.diagnosis)
        if outcome.diagnosis is Diagnosis.MALIGNANT:
            for rival in matcher.rivals(outcome, exam):
                note(rival, outcome.side, Diagnosis.INCONCLUSIVE)

    def with_own(exam: Exam) -> Exam:
        own = diagnoses[exam.study_uid].items()
        return exam._replace(outcomes={s: _PATHOLOGIES[d] for s, d in own if d in _PATHOLOGIES})

    return [with_own(exam) if exam.study_uid in diagnoses else exam for exam in exams]


def _is_named(exam: Exam, outcome: KeptOutcome) -> bool:
    if outcome.study_uid:
        return exam.study_uid == outcome.study_uid
    if accession := outcome.accession:
        return exam.accession == accession or loose_id(exam.accession) == loose_id(accession)
    return exam.day == outcome.study_date


def _nearest(exams: Sequence[Exam], day: date) -> list[Exam]:
    """Those of the last day up to `day`, or else of the first day after it."""
    days = [exam.day for exam in exams]
    nearest = max((each for each in days if each <= day), default=min(days, default=None))
    return [exam for exam in exams if exam.day == nearest]


def _only(exams: Sequence[Exam], side: str, fit: Fit) -> tuple[Fit, Exam | None]:
    """Among the exams of one day, one that did not assess this breast is no rival."""
    if len(exams) > 1 and len({exam.day for exam in exams}) == 1:
        exams = [exam for exam in exams if side in exam.breasts]
    return (fit, exams[0]) if len(exams) == 1 else (Fit.SEVERAL, None)


def _are_of_several_patients(exams: Sequence[Exam]) -> bool:
    issuers = {exam.issuer for exam in exams} - {""}
    return len(issuers) > 1 or len({exam.patient_id for exam in exams}) > 1
