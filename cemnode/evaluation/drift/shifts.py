"""Find where a series of exams, oldest first, stops resembling its own past.

After each exam, the latest ones are tested against those before them by a likelihood ratio.
"""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray

from cemnode.analysis.calibration import logistic, logit
from cemnode.evaluation.intervals import Floats

WINDOWS = (15, 100)  # the latest exams: few for a sudden change, and many for a small one
LEAST_EARLIER = 15
MOST_EARLIER = 500
LEAST_EXAMS = min(WINDOWS) + LEAST_EARLIER
LIMIT = 4.3  # in standard deviations; `benchmarks/drift.py` counts the false alerts that it gives
LEAST_FACTOR = 1.15  # a smaller change is certain in a long series, and of no consequence
PAUSE = max(WINDOWS)  # exams without a sign of a shift, after which the next sign is a new one


class Scale(Enum):
    """What a series holds, which decides how it is averaged and tested."""

    YES_OR_NO = auto()
    POSITIVE = auto()  # changes by factors
    SCORE = auto()  # from 0 to 1


@dataclass(frozen=True)
class Shift:
    """A change that showed from the exam at `first` to that at `last`, with the typical values."""

    onset: int  # the exam with which it most likely began
    first: int
    last: int
    before: float
    after: float


def find_shifts(series: Floats, scale: Scale) -> list[Shift]:
    """The shifts in the order in which they first showed. Later exams never change `first`."""
    if len(series) < LEAST_EXAMS:
        return []
    values = _to_scale(series, scale)
    tests = np.array([_test(values, window, scale) for window in WINDOWS])
    strongest = tests[:, 0].argmax(axis=0)
    strength, before, after = tests[strongest, :, np.arange(len(values))].T
    shifts = []
    for direction in (after > before, after < before):
        signs = np.flatnonzero((strength > LIMIT**2) & direction)
        for run in np.split(signs, np.flatnonzero(np.diff(signs) > PAUSE) + 1):
            if len(run):
                peak = run[strength[run].argmax()]
                onset = _onset(values[: run[0] + 1], before[peak], after[peak])
                levels = _from_scale(np.array([before[peak], after[peak]]), scale).tolist()
                shifts.append(Shift(onset, int(run[0]), int(run[-1]), *levels))
    return sorted(shifts, key=lambda shift: shift.first)


def typical(series: Floats, scale: Scale) -> float:
    """The mean on the series' own scale: a share, or a geometric mean of values or odds."""
    return float(_from_scale(_to_scale(series, scale).mean(), scale))


def _test(values: Floats, window: int, scale: Scale) -> Floats:
    """After each exam: chi-squared, the mean of the earlier exams, and that of the window."""
    ends = np.arange(window + LEAST_EARLIER, len(values) + 1)
    middles = ends - window
    starts = (middles - MOST_EARLIER).clip(min=0)
    earlier = middles - starts
    count = earlier + window
    before = _sums(values, starts, middles) / earlier
    after = _sums(values, middles, ends) / window
    overall = (earlier * before + window * after) / count
    if scale is Scale.YES_OR_NO:
        apart = earlier * _entropy(before) + window * _entropy(after)
        strength = 2 * (count * _entropy(overall) - apart)
    else:
        between = earlier * window / count * (after - before) ** 2
        within = _sums(values**2, starts, ends) - count * overall**2 - between
        strength = (count - 2.5) * np.log1p(between / within.clip(min=1e-6))
        strength[np.abs(after - before) < np.log(LEAST_FACTOR)] = 0
    return np.pad([strength, before, after], ((0, 0), (len(values) - len(ends), 0)))


def _onset(values: Floats, before: float, after: float) -> int:
    """The position from which the latest values together lie furthest towards `after`."""
    leaning = (values[::-1][: max(WINDOWS)] - (before + after) / 2) * np.sign(after - before)
    return len(values) - 1 - int(leaning.cumsum().argmax())


def _sums(values: Floats, starts: NDArray[np.int_], ends: NDArray[np.int_]) -> Floats:
    running = np.append(0, values.cumsum())
    return running[ends] - running[starts]


def _entropy(shares: Floats) -> Floats:
    both = np.array([shares, 1 - shares])
    return -(both * np.log(both.clip(min=1e-12))).sum(axis=0)


def _to_scale(series: Floats, scale: Scale) -> Floats:
    if scale is Scale.SCORE:
        return logit(series.clip(1e-3, 1 - 1e-3))
    return np.log(series) if scale is Scale.POSITIVE else series


def _from_scale(values: Floats, scale: Scale) -> Floats:
    if scale is Scale.SCORE:
        return logistic(values)
    return np.exp(values) if scale is Scale.POSITIVE else values
