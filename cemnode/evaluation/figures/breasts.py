"""Kept exams as columns with a row for each side of each exam, so that figures are quick."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cemnode.evaluation.agreement import GRADES, Grades
from cemnode.evaluation.exams import SIDES, Breast, Exam, Pathology
from cemnode.evaluation.roc import Scores, Truth

ABSENT = -1  # in every column of grades or calls
SUSPICIOUS_BIRADS = frozenset({"0", "4", "4A", "4B", "4C", "5", "6"})
OUTCOMES = {None: ABSENT} | {pathology: code for code, pathology in enumerate(Pathology)}

_UNASSESSED = (np.nan, 0, ABSENT, np.nan)


@dataclass(frozen=True)
class Breasts:
    """Rows `2 n` and `2 n + 1` are the `SIDES` of exam `n`, whether or not they were imaged."""

    readers: tuple[str, ...]
    row: NDArray[np.int_]  # in the whole table
    patient: NDArray[np.int_]
    outcome: NDArray[np.int_]  # a value of `OUTCOMES`
    score: Scores  # NaN if the breast was not assessed
    marked: Truth
    bpe: Grades
    # The blind readings, with a column for each reader. A call is 1 if it is suspicious.
    read_bpe: NDArray[np.int8]
    read_calls: NDArray[np.int8]
    consensus: Grades  # the most common BPE reading, the higher on a tie
    majority: NDArray[np.int_]  # the most common call, suspicious on a tie

    @classmethod
    def of(cls, exams: Sequence[Exam], patients: NDArray[np.int_]) -> "Breasts":
        """The live results of `exams`, whose patients have these numbers."""
        outcomes = [OUTCOMES[exam.outcomes.get(side)] for exam in exams for side in SIDES]
        return cls(
            row=np.arange(2 * len(exams)),
            patient=patients.repeat(2),
            outcome=np.array(outcomes, int),
            **_scored(exam.breasts for exam in exams),
            **_read(exams),
        )

    def scored_by(self, results: Iterable[Mapping[str, Breast]]) -> Self:
        """The whole table with another result for each exam."""
        return replace(self, **_scored(results))

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, chosen: NDArray[Any]) -> Self:
        rows = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        columns = [field.name for field in fields(self) if field.name != "readers"]
        return replace(self, **{name: getattr(self, name).take(rows, axis=0) for name in columns})

    @property
    def exam_count(self) -> int:
        """Of how many exams these breasts are. Their rows must be in order."""
        return int(np.count_nonzero(np.diff(self.row // 2, prepend=-1)))

    @property
    def is_assessed(self) -> Truth:
        """Whether the models analysed a view of the breast."""
        return np.isfinite(self.score)

    @property
    def has_outcome(self) -> Truth:
        """Whether anything is known of the breast."""
        return self.outcome != ABSENT

    @property
    def has_cancer(self) -> Truth:
        """False also where nothing is known."""
        return self.outcome == OUTCOMES[Pathology.MALIGNANT]


def _most_common(readings: NDArray[np.int8], kinds: int) -> NDArray[np.int_]:
    votes = np.array([(readings == kind).sum(axis=1) for kind in range(kinds)])
    return np.where(votes.any(axis=0), kinds - 1 - votes[::-1].argmax(axis=0), ABSENT)


def _scored(results: Iterable[Mapping[str, Breast]]) -> dict[str, Any]:
    breasts = [result.get(side, _UNASSESSED) for result in results for side in SIDES]
    score, marks, bpe, _ = np.fromiter(chain.from_iterable(breasts), float).reshape(-1, 4).T
    return {"score": score.copy(), "marked": marks > 0, "bpe": bpe.astype(int)}


def _read(exams: Sequence[Exam]) -> dict[str, Any]:
    by_reader: dict[str, list[int]] = defaultdict(list)
    for number, exam in enumerate(exams):
        for review in exam.reviews:
            if review.is_blind:
                for side, (bpe, birads) in review.grades.items():
                    row = 2 * number + SIDES.index(side)
                    by_reader[review.reader] += row, bpe, birads in SUSPICIOUS_BIRADS
    readers = tuple(sorted(by_reader))
    grades, calls = np.full((2, 2 * len(exams), len(readers)), ABSENT, np.int8)
    for column, reader in enumerate(readers):
        rows, *values = np.array(by_reader[reader], int).reshape(-1, 3).T
        grades[rows, column], calls[rows, column] = values
    return {
        "readers": readers,
        "read_bpe": grades,
        "read_calls": calls,
        "consensus": _most_common(grades, len(GRADES)),
        "majority": _most_common(calls, 2),
    }
