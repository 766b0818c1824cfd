"""What is watched in each scanner's exams."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from cemnode.analysis.results import BPE_LEVELS
from cemnode.evaluation.drift.shifts import Scale, Shift, find_shifts
from cemnode.evaluation.exams import Exam, ExamState, KeptModel
from cemnode.evaluation.intervals import Floats

UNKNOWN_SCANNER = "unknown"


def _no_model(_: Exam) -> None:
    return None


@dataclass(frozen=True)
class Watched:
    """A number that describes an exam, or None if the exam has none."""

    key: str
    title: str
    scale: Scale
    of: Callable[[Exam], float | None]
    # The model that the number depends on. Exams of different models are never compared.
    model: Callable[[Exam], KeptModel | None] = _no_model

    def in_words(self, value: float) -> str:
        """A typical value, as people read it."""
        return f"{value:.0%}" if self.scale is Scale.YES_OR_NO else f"{value:.3g}"


def _statistic(name: str, exam: Exam) -> float | None:
    return exam.statistics.get(name)


def _score(exam: Exam) -> float | None:
    return max([breast.score for breast in exam.breasts.values()], default=None)


def _is_marked(exam: Exam) -> float | None:
    return max([breast.marks > 0 for breast in exam.breasts.values()], default=None)


def _reaches(grade: int, exam: Exam) -> float | None:
    return None if exam.bpe is None else exam.bpe >= grade


def _has_refusal(exam: Exam) -> float:
    return exam.state is not ExamState.COMPLETE


def _detector(exam: Exam) -> KeptModel | None:
    return exam.detector


def _classifier(exam: Exam) -> KeptModel | None:
    return exam.classifier


_STATISTICS = {
    "noise": "Noise",
    "texture": "Texture",
    "fineness": "Fineness of the grain",
    "sharpness": "Sharpness",
}
WATCHED = (
    *(
        Watched(k, title, Scale.POSITIVE, partial(_statistic, k))
        for k, title in _STATISTICS.items()
    ),
    Watched("score", "Exam score", Scale.SCORE, _score, _detector),
    Watched("marks", "Exams with a mark", Scale.YES_OR_NO, _is_marked, _detector),
    *(
        Watched(
            f"bpe_from_{level}",
            f"BPE {level} or higher",
            Scale.YES_OR_NO,
            partial(_reaches, BPE_LEVELS.index(level)),
            _classifier,
        )
        for level in ("mild", "moderate")
    ),
    Watched("refusals", "Exams not fully analysed", Scale.YES_OR_NO, _has_refusal),
)


@dataclass(frozen=True)
class Series:
    """One watched number over the exams of one scanner, and of one model if it depends on that."""

    watched: Watched
    exams: Sequence[Exam]
    values: Floats

    @cached_property
    def shifts(self) -> list[Shift]:
        """Where it changed, by position in `exams`."""
        return find_shifts(self.values, self.watched.scale)


def by_scanner(exams: Sequence[Exam]) -> dict[str, list[Exam]]:
    """The exams whose results stand, with the scanners in the order of their first exams."""
    groups = defaultdict(list)
    for exam in exams:
        if exam.state not in (ExamState.WITHDRAWN, ExamState.PENDING):
            groups[exam.scanner or UNKNOWN_SCANNER].append(exam)
    return groups


def series_of(exams: Sequence[Exam]) -> list[Series]:
    """Each watched number over one scanner's `exams`, which are in the order of their dates."""
    by_model = {model: _split(exams, model) for model in {each.model for each in WATCHED}}
    series = []
    for watched in WATCHED:
        for own in by_model[watched.model]:
            values = np.array(list(map(watched.of, own)), float)
            if len(known := np.flatnonzero(np.isfinite(values))):
                series.append(Series(watched, [own[n] for n in known.tolist()], values[known]))
    return series


def _split(exams: Sequence[Exam], model: Callable[[Exam], KeptModel | None]) -> list[list[Exam]]:
    groups = defaultdict(list)
    for exam in exams:
        groups[model(exam)].append(exam)
    return list(groups.values())
