"""Repeat recipes over seeds, and test each against a reference, as Ripaud et al. do."""

import json
import logging
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from scipy import stats

from cemnode.analysis.results import NOTICE
from cemtrain.data.dataset import CaseSet
from cemtrain.engine.recipe import Recipe, read_recipe
from cemtrain.engine.run import Run
from cemtrain.engine.train import train
from cemtrain.errors import DataError
from cemtrain.evaluate.bpe import metrics
from cemtrain.evaluate.detector.summary import MEASURES
from cemtrain.evaluate.figures import TITLES
from cemtrain.evaluate.report import Evaluation
from cemtrain.output_folder import OutputFolder
from cemtrain.pages import as_text, markdown

log = logging.getLogger(__name__)

SIGNIFICANCE = 0.05
Measures = dict[str, list[float]]  # one value per seed
Evaluate = Callable[[CaseSet, Sequence[Run]], Evaluation]


def compare(
    paths: Sequence[Path],
    dataset: CaseSet,
    folds: Sequence[int],
    seeds: int,
    out: Path,
    evaluate: Evaluate,
) -> str:
    """Train what `out` does not hold yet. Returns one table per set of changed settings."""
    recipes = {path.stem: read_recipe(path) for path in dict.fromkeys(p.resolve() for p in paths)}
    if len(recipes) != len({path.resolve() for path in paths}) or len(recipes) < 2:
        raise DataError("name two recipes or more, whose file names differ")
    if seeds < 2:
        raise DataError("an interval needs two seeds or more")
    if len({(r.task, tuple(map(r.takes, dataset.cases))) for r in recipes.values()}) > 1:
        raise DataError("the recipes must share their task and cases; see paired_only")
    folder = OutputFolder(out)
    folder.check(["results.json", "tables.md"])
    measured = {
        name: _repeat(recipe, dataset, sorted(set(folds)), seeds, out / name, evaluate)
        for name, recipe in recipes.items()
    }

    reference, *others = recipes
    by_change = defaultdict(list)
    for name in others:
        by_change[_changes(recipes[reference], recipes[name])].append(name)
    sections = [
        f"{NOTICE} Mean over {seeds} seeds, its 95% interval, and the p-value of Welch's t-test "
        f"against {reference} (n.s.: above {SIGNIFICANCE})."
    ]
    for change, names in by_change.items():
        rows = {
            name: {
                title: summary(values, None if name == reference else measured[reference][title])
                for title, values in measured[name].items()
            }
            for name in (reference, *names)
        }
        sections += [f"## Changing {change}", markdown(rows)]
    text = "\n\n".join(sections)
    files = {"results.json": json.dumps(measured, indent=2), "tables.md": text}
    folder.write({name: f"{content}\n".encode() for name, content in files.items()})
    return text


def summary(values: Sequence[float], reference: Sequence[float] | None) -> str:
    """The mean over seeds with its interval, and Welch's test against any `reference`."""
    mean = float(np.mean(values))
    reach = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    figure = as_text({"value": mean, "interval": [mean - reach, mean + reach]})
    if reference is None:
        return figure
    with warnings.catch_warnings(action="ignore"):  # equal values have no spread to test
        p = stats.ttest_ind(values, reference, equal_var=False).pvalue
    return f"{figure}, p = {p:.2g}" if p <= SIGNIFICANCE else f"{figure}, n.s."


def _repeat(
    recipe: Recipe,
    dataset: CaseSet,
    folds: Sequence[int],
    seeds: int,
    out: Path,
    evaluate: Evaluate,
) -> Measures:
    measures = defaultdict(list)
    for seed in range(recipe.seed, recipe.seed + seeds):
        seeded = recipe.model_copy(update={"seed": seed})
        runs = [Run.start(out / f"seed-{seed}-fold-{n}", seeded, dataset, n) for n in folds]
        for run in runs:
            log.info("training %s", run.folder)
            train(dataset, run)
        for key, value in _measure(evaluate(dataset, runs)).items():
            measures[TITLES[key]].append(value)
    return measures


def _measure(evaluated: Evaluation) -> dict[str, float]:
    if detections := evaluated.labelled_detections:
        return {key: MEASURES[key]([detections]) for key in ("breast_auroc", "aufroc_0.3")}
    graded = [[grading for grading in evaluated.gradings if grading.case.bpe_readings]]
    return {key: metrics.MEASURES[key](graded) for key in ("balanced_accuracy", "mae")}


def _changes(reference: Recipe, other: Recipe) -> str:
    # Local weights go with the backbone.
    before, after = (recipe.model_dump(exclude={"weights"}) for recipe in (reference, other))
    return ", ".join(key for key in before if before[key] != after[key]) or "nothing"
