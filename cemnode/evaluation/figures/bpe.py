"""The node's BPE grade of each breast against the blind readings. All `breasts` were assessed."""

from itertools import combinations
from typing import Any

from numpy.typing import NDArray

from cemnode.evaluation import agreement
from cemnode.evaluation.figures.breasts import ABSENT, Breasts
from cemnode.evaluation.intervals import Estimate

MEASURES = {
    "kappa": agreement.kappa,
    "within_one_grade": agreement.within_one_grade,
    "balanced_accuracy": agreement.balanced_accuracy,
    "high_sensitivity": agreement.high_sensitivity,
    "high_specificity": agreement.high_specificity,
}


def bpe_figures(breasts: Breasts) -> dict[str, Any]:
    """Against the consensus and each reader, and the readers against each other."""
    read = breasts[breasts.consensus != ABSENT]
    others = read[~read.has_cancer]  # a cancer's enhancement leaks into grades
    columns = zip(read.readers, read.read_bpe.T, strict=True)
    readings = {name: grades for name, grades in columns if (grades != ABSENT).any()}
    pairs = {
        f"{first} and {second}": kappa_between(readings[first], readings[second], read)
        for first, second in combinations(readings, 2)
    }
    return {
        "consensus": _against(read.consensus, read),
        "consensus_without_cancer": _against(others.consensus, others),
        "readers": {name: _against(grades, read) for name, grades in readings.items()},
        "between_readers": {names: kappa for names, kappa in pairs.items() if kappa["total"]},
    }


def kappa_between(first: NDArray[Any], second: NDArray[Any], breasts: Breasts) -> Estimate:
    """Over the breasts that have both grades."""
    both = (first != ABSENT) & (second != ABSENT)
    return agreement.estimate(agreement.kappa, first[both], second[both], breasts.patient[both])


def _against(truth: NDArray[Any], breasts: Breasts) -> dict[str, Any]:
    own = truth != ABSENT
    series = truth[own], breasts.bpe[own]
    figures = {k: agreement.estimate(f, *series, breasts.patient[own]) for k, f in MEASURES.items()}
    counts = agreement.count_grades(*series)
    return {"breasts": int(counts.sum()), "confusion": counts.tolist(), **figures}
