"""Confidence intervals from resampling patients."""

from collections.abc import Callable, Sequence
from typing import TypedDict, TypeVar

import numpy as np

RESAMPLES = 1000
MAX_UNDEFINED = 0.025  # leaving out more undefined resamples would narrow the interval

Patient = TypeVar("Patient")


class Estimate(TypedDict):
    """A figure and its 95% interval. Either is None where it is undefined."""

    value: float | None
    interval: list[float] | None


def bootstrap(measure: Callable[[list[Patient]], float], patients: Sequence[Patient]) -> Estimate:
    """`measure` gives NaN where it is undefined. The resamples are the same in every call."""
    if not patients or np.isnan(value := measure(list(patients))):
        return {"value": None, "interval": None}
    draws = np.random.default_rng(0).integers(len(patients), size=(RESAMPLES, len(patients)))
    resampled = [measure([patients[n] for n in draw]) for draw in draws]
    if np.isnan(resampled).mean() > MAX_UNDEFINED:
        return {"value": round(value, 4), "interval": None}
    interval = np.nanpercentile(resampled, [2.5, 97.5])
    return {"value": round(value, 4), "interval": interval.round(4).tolist()}
