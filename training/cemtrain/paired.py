"""Two bundles on the same cases. Each resample draws the same patients for both."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cemtrain.dataset import Case
from cemtrain.figures import Table
from cemtrain.predictions import with_interval

Measure = Callable[[Any], float]  # of predictions, grouped by patient


@dataclass(frozen=True)
class _Pair:
    case: Case
    predictions: tuple[Any, Any]


def compare_paired(
    own: Sequence[Any], other: Sequence[Any], measures: Mapping[str, tuple[Measure, Measure]]
) -> Table:
    """A measure is given for each bundle, as it may depend on that bundle's threshold."""
    theirs = {prediction.case.name: prediction for prediction in other}
    pairs = [_Pair(p.case, (p, theirs[p.case.name])) for p in own if p.case.name in theirs]

    def row(both: tuple[Measure, Measure]) -> dict[str, Any]:
        def of(side: int) -> Measure:
            return lambda patients: both[side](
                [[pair.predictions[side] for pair in p] for p in patients]
            )

        columns = {"This bundle": of(0), "The other": of(1)}
        columns["Difference"] = lambda patients: of(0)(patients) - of(1)(patients)
        return {name: with_interval(measure, pairs) for name, measure in columns.items()}

    return {title: row(both) for title, both in measures.items()}
