"""Ways to grade a breast and a study from the views, scored against all their readings."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from cemnode.analysis.bpe import combine
from cemnode.analysis.results import Bpe
from cemnode.evaluation.agreement import count_pairs, kappa
from cemtrain.data.dataset import consensus
from cemtrain.evaluate.predictions import Grading

Breasts = Sequence[Sequence[Bpe]]  # the views of each


def _views(breasts: Breasts) -> list[int]:
    return [view.grade for views in breasts for view in views]


def _mean(breasts: Breasts) -> Bpe:
    means = [np.mean([view.probabilities for view in views], axis=0) for views in breasts]
    return Bpe.from_probabilities(np.mean(means, axis=0))


RULES: dict[str, Callable[[Breasts], int | None]] = {
    "Geometric mean (the node's rule)": lambda breasts: combine(list(map(combine, breasts))).grade,
    "Mean probabilities": lambda breasts: _mean(breasts).grade,
    "Mean grade, rounded": lambda breasts: round(_mean(breasts).mean_grade),
    "Most common view grade": lambda breasts: consensus(_views(breasts)),
    "Highest view": lambda breasts: max(_views(breasts)),
    "Lowest view": lambda breasts: min(_views(breasts)),
    "Lower breast": lambda breasts: min(combine(views).grade for views in breasts),
}


def compare_rules(gradings: Sequence[Grading]) -> dict[str, dict[str, float]]:
    """The kappa of each rule, per breast and per study."""
    breasts = defaultdict(list)
    studies = defaultdict(list)
    for grading in gradings:
        breasts[grading.case.breast].append(grading)
        studies[grading.case.study].append(grading)
    levels = {"Kappa per breast": list(breasts.values()), "Kappa per study": list(studies.values())}
    return {
        name: {level: _agreement(rule, groups) for level, groups in levels.items()}
        for name, rule in RULES.items()
    }


def _agreement(rule: Callable[[Breasts], int | None], groups: Sequence[Sequence[Grading]]) -> float:
    pairs = []
    for group in groups:
        truth = consensus([reading for view in group for reading in view.case.bpe_readings])
        sides = [[v.bpe for v in group if v.bpe and v.case.side == side] for side in "LR"]
        breasts = list(filter(None, sides))
        if truth is not None:
            pairs.append((truth, rule(breasts) if breasts else None))
    return float(np.round(kappa(count_pairs(pairs)), 4))
