"""95% confidence intervals that hold at small counts, and treat a patient as the unit.

`patients` names the patient of each observation. The breasts and exams of one patient are not
independent, so they count for less than as many patients would.
"""

from collections.abc import Callable, Sequence
from typing import Any, NotRequired, TypedDict, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

Z = 1.959964
RESAMPLES = 1000
MAX_UNDEFINED = 0.025  # leaving out more undefined resamples would narrow the interval
_SPARSEST = 16  # patient numbers per observation, beyond which it is quicker to number them anew

Patient = TypeVar("Patient")
Floats = NDArray[np.float64]


class Estimate(TypedDict):
    """A figure and its 95% interval. Either is None where it is undefined."""

    value: float | None
    interval: list[float] | None
    count: NotRequired[int]  # the numerator of a proportion
    total: NotRequired[int]  # the observations behind the figure


def undefined(total: int = 0) -> Estimate:
    """The estimate of a figure that `total` observations do not determine."""
    return {"value": None, "interval": None, "total": total}


def estimate(value: float, low: float, high: float, total: int) -> Estimate:
    """A rounded estimate whose interval holds its value."""
    bounds = [round(float(min(low, value)), 4), round(float(max(high, value)), 4)]
    return {"value": round(float(value), 4), "interval": bounds, "total": total}


def in_words(figure: Estimate, digits: int = 3) -> str:
    """Such as `1.000 (0.646 to 1.000), 7 of 7`."""
    if figure["value"] is None:
        return "undefined"
    text = f"{figure['value']:.{digits}f}"
    if figure["interval"]:
        low, high = figure["interval"]
        text += f" ({low:.{digits}f} to {high:.{digits}f})"
    if "count" in figure:
        text += f", {figure['count']} of {figure['total']}"
    return text


def numbered(patients: ArrayLike) -> NDArray[np.intp]:
    """The patient of each observation as a number that is small enough to index with."""
    names = np.asarray(patients)
    is_small = names.dtype == np.intp and names.max(initial=0) < _SPARSEST * len(names)
    if is_small and names.min() >= 0:
        return names
    return np.unique(names, return_inverse=True)[1]


def independent_count(numbers: NDArray[np.intp]) -> float:
    """What the observations are worth if those of one patient always agree (Kish's formula)."""
    return float(len(numbers) ** 2 / (np.bincount(numbers) ** 2).sum())


def proportion(hits: ArrayLike, patients: ArrayLike) -> Estimate:
    """The share of `hits` that are true, with Wilson's interval on the effective sample size.

    With one observation per patient, it is the usual Wilson interval.
    """
    found = np.asarray(hits, bool)
    if not len(found):
        return {**undefined(), "count": 0}
    numbers = numbered(patients)
    share = found.mean()
    size = independent_count(numbers)
    if variance := (_errors(found, numbers) ** 2).sum():
        size = float(np.clip(share * (1 - share) / variance, size, len(found)))
    elif 0 < share < 1:
        size = len(found)
    centre = (share + Z**2 / (2 * size)) / (1 + Z**2 / size)
    reach = Z * np.sqrt(share * (1 - share) / size + (Z / (2 * size)) ** 2) / (1 + Z**2 / size)
    figure = estimate(share, max(0, centre - reach), min(1, centre + reach), len(found))
    return {**figure, "count": int(found.sum())}


def proportion_difference(first: ArrayLike, second: ArrayLike, patients: ArrayLike) -> Estimate:
    """The share of `first` minus that of `second`, which are hits on the same observations."""
    pair = np.asarray(first, bool), np.asarray(second, bool)
    if not len(pair[0]):
        return undefined()
    numbers = numbered(patients)
    errors = [_errors(hits, numbers) for hits in pair]
    shares = [proportion(hits, numbers) for hits in pair]
    return difference(shares[0], shares[1], correlation(*errors), independent_count(numbers))


def correlation(first: NDArray[Any], second: NDArray[Any]) -> float:
    """Of two series whose means are zero. It is 0 if either never varies."""
    scale = np.sqrt((first**2).sum() * (second**2).sum())
    return float((first * second).sum() / scale) if scale > 1e-18 else 0


def difference(first: Estimate, second: Estimate, correlated: float, size: float) -> Estimate:
    """`first` minus `second`, with an interval made from theirs (Newcombe's paired method).

    `correlated` is the correlation of their errors, as `size` patients show it.
    """
    total = first.get("total", 0)
    if first["value"] is None or second["value"] is None:
        return undefined(total)
    assert first["interval"] and second["interval"]
    # A few patients on whom two models agree do not prove that they always will.
    trusted = correlated * size / (size + Z**2) if correlated > 0 else correlated
    own = np.abs(np.subtract(first["interval"], first["value"]))
    other = np.abs(np.subtract(second["interval"], second["value"]))[::-1]
    below, above = np.sqrt(own**2 + other**2 - 2 * trusted * own * other)
    value = first["value"] - second["value"]
    return estimate(value, value - below, value + above, total)


def bootstrap(measure: Callable[[list[Patient]], float], patients: Sequence[Patient]) -> Estimate:
    """Any other figure, with an interval from resampling patients.

    `measure` gives NaN where it is undefined. The resamples are the same in every call. There is
    no interval if they all give one value, which shows too few patients and no certainty.
    """
    if not patients or np.isnan(value := measure(list(patients))):
        return {"value": None, "interval": None}
    draws = np.random.default_rng(0).integers(len(patients), size=(RESAMPLES, len(patients)))
    resampled = [measure([patients[n] for n in draw]) for draw in draws]
    if np.isnan(resampled).mean() > MAX_UNDEFINED:
        return {"value": round(value, 4), "interval": None}
    low, high = np.nanpercentile(resampled, [2.5, 97.5]).round(4).tolist()
    return {"value": round(value, 4), "interval": [low, high] if low < high else None}


def _errors(hits: NDArray[np.bool_], numbers: NDArray[np.intp]) -> Floats:
    """Each patient's part in the error of the share. Their squares sum to its variance."""
    return np.bincount(numbers, hits - hits.mean()) / len(hits)
