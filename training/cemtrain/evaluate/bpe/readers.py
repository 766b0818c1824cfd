"""How well the readers of BPE agree with each other."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from cemnode.evaluation import agreement
from cemnode.evaluation.agreement import Counts
from cemnode.evaluation.intervals import Estimate, bootstrap
from cemtrain.data.dataset import Case
from cemtrain.pages import Table

OVERALL = "Mean over pairs"


def cohens_kappa(counts: Counts) -> Any:
    """Without weights, as in Ripaud et al., of one confusion matrix or of each in a stack."""
    total = counts.sum((-2, -1))
    by_chance = (counts.sum(axis=-1) * counts.sum(axis=-2)).sum(axis=-1)
    beyond_chance = total * np.trace(counts, axis1=-2, axis2=-1) - by_chance
    possible = total**2 - by_chance
    return beyond_chance / np.where(possible > 0, possible, np.nan)


KAPPAS = {"Cohen's kappa": cohens_kappa, "Quadratic kappa": agreement.kappa}


def between_readers(cases: Sequence[Case]) -> Table:
    """A row for each two readers, on the images that both graded, and one for all pairs."""
    pairs = defaultdict(list)
    for case in cases:
        for names, grades in _pairs_of(case):
            pairs[names].append((*grades, case.patient))
    series = {names: np.array(rows).T for names, rows in sorted(pairs.items())}
    table: dict[str, dict[str, Any]] = {
        " and ".join(names): {"Images": len(first)}
        | {title: agreement.estimate(f, first, second, patients) for title, f in KAPPAS.items()}
        for names, (first, second, patients) in series.items()
    }
    if len(table) > 1:
        table[OVERALL] = {"Images": sum(len(case.bpe_readings) > 1 for case in cases)}
        table[OVERALL] |= {t: _mean_kappa(f, list(series.values())) for t, f in KAPPAS.items()}
    return table


def _pairs_of(case: Case) -> Iterator[tuple[tuple[str, str], tuple[int, int]]]:
    readings = case.readings_by_reader
    for first, second in combinations(sorted(readings), 2):
        yield (first, second), (readings[first], readings[second])


def _mean_kappa(kappa: agreement.Measure, series: Sequence[np.ndarray]) -> Estimate:
    """Light's kappa, with each pair weighted by its images, so that a rare pair has little say."""
    patients = np.unique(np.concatenate([pair[2] for pair in series]))
    grades = len(agreement.GRADES)
    counts = np.zeros((len(patients), len(series), grades, grades), int)
    for number, (first, second, own) in enumerate(series):
        np.add.at(counts[:, number], (np.searchsorted(patients, own), first, second), 1)

    def mean(drawn: list[int]) -> float:
        matrices = np.tensordot(np.bincount(drawn, minlength=len(patients)), counts, 1)
        kappas = kappa(matrices)
        defined = np.isfinite(kappas)
        if not defined.any():
            return np.nan
        return float(np.average(kappas[defined], weights=matrices[defined].sum((1, 2))))

    return bootstrap(mean, range(len(patients)))
