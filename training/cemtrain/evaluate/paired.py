"""Two models on the same cases. Each resample draws the same patients for both."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cemtrain.data.dataset import Case
from cemtrain.evaluate.predictions import with_interval
from cemtrain.pages import Table

Measure = Callable[[Any], float]  # of predictions, grouped by patient


@dataclass(frozen=True)
class _Pair:
    case: Case
    own: Any
    other: Any


def compare_paired(
    own: Sequence[Any], other: Sequence[Any], measures: Mapping[str, Measure]
) -> Table:
    """A row per measure, with its value for each model and their difference."""
    theirs = {prediction.case.name: prediction for prediction in other}
    pairs = [_Pair(p.case, p, theirs[p.case.name]) for p in own if p.case.name in theirs]

    def row(measure: Measure) -> dict[str, Any]:
        def of_own(patients: list[list[_Pair]]) -> float:
            return measure([[pair.own for pair in patient] for patient in patients])

        def of_other(patients: list[list[_Pair]]) -> float:
            return measure([[pair.other for pair in patient] for patient in patients])

        return {
            "This bundle": with_interval(of_own, pairs),
            "The other": with_interval(of_other, pairs),
            "Difference": with_interval(lambda drawn: of_own(drawn) - of_other(drawn), pairs),
        }

    return {title: row(measure) for title, measure in measures.items()}
