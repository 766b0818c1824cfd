"""Repeat recipes over seeds, and test each against a reference, as Ripaud et al. do."""

import json
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from cemnode.analysis.results import NOTICE
from cemtrain.data.dataset import CaseSet
from cemtrain.engine.recipe import Recipe
from cemtrain.errors import DataError
from cemtrain.evaluate.bpe import metrics
from cemtrain.evaluate.bpe.plots import confusion_figure
from cemtrain.evaluate.bpe.summary import by_lesion
from cemtrain.evaluate.detector.summary import MEASURES
from cemtrain.evaluate.figures import TITLES
from cemtrain.evaluate.predictions import Grading
from cemtrain.evaluate.report import Evaluation
from cemtrain.evaluate.sections import as_png
from cemtrain.output_folder import OutputFolder
from cemtrain.pages import Table, as_text, markdown

SIGNIFICANCE = 0.05
COMPARISON_FILES = ("results.json", "tables.md", "seeds.png", "confusion.png")
# Tables 6 and 7 of Ripaud et al. The others are tested against the first group.
LESION_TABLES = {
    "by lesion": ("no lesion", "lesion", "mass", "non-mass"),
    "by lesion over 5 cm": ("mass over 5 cm", "non-mass over 5 cm"),
}

BySeed = dict[str, list[float]]  # the values of each measure, by its title


@dataclass(frozen=True)
class Comparison:
    """Recipes by name, of which the first is the reference, and the data that they share."""

    recipes: Mapping[str, Recipe]
    dataset: CaseSet
    seeds: int

    def __post_init__(self) -> None:
        if self.seeds < 2:
            raise DataError("an interval needs two seeds or more")
        cases = self.dataset.cases
        if len({(r.task, tuple(map(r.takes, cases))) for r in self.recipes.values()}) > 1:
            raise DataError("the recipes must share their task and cases; see paired_only")

    def run(self, out: Path, train_and_score: Callable[[Recipe, Path], Evaluation]) -> str:
        """Write `COMPARISON_FILES` into `out`, and return the tables.

        `train_and_score` gets a recipe with its seed, and a folder for that recipe's runs.
        """
        folder = OutputFolder(out)
        folder.check(COMPARISON_FILES)
        evaluated = {
            name: [
                train_and_score(recipe.model_copy(update={"seed": recipe.seed + n}), out / name)
                for n in range(self.seeds)
            ]
            for name, recipe in self.recipes.items()
        }
        measured = {name: _by_seed(list(map(_measure, own))) for name, own in evaluated.items()}
        reference = next(iter(self.recipes))
        gradings = [each.labelled_gradings for each in evaluated[reference] if each.gradings]
        tables = dict(self._by_change(measured))
        tables |= {f"{reference} {title}": table for title, table in self._by_lesion(gradings)}
        sections = [
            f"{NOTICE} Mean over {self.seeds} seeds, its 95% interval, and the p-value of Welch's "
            f"t-test against each table's first row (n.s.: above {SIGNIFICANCE}). The intervals "
            "show how much trainings differ, and not how much other patients would."
        ]
        sections += [f"## {title}\n\n{markdown(table)}" for title, table in tables.items()]
        text = "\n\n".join(sections)
        files = {
            "results.json": f"{json.dumps(measured, indent=2)}\n".encode(),
            "tables.md": f"{text}\n".encode(),
            "seeds.png": as_png(_seeds_figure(measured)),
        }
        if gradings:
            matrices = [metrics.confusion([own]) for own in gradings]
            files["confusion.png"] = as_png(confusion_figure(matrices))
        folder.write(files)
        return text

    def _by_change(self, measured: Mapping[str, BySeed]) -> Iterator[tuple[str, Table]]:
        """A table for each set of settings in which recipes differ from the reference."""
        reference, *others = self.recipes
        groups = defaultdict(list)
        for name in others:
            changed = _changes(self.recipes[reference], self.recipes[name])
            groups[f"Changing {changed}"].append(name)
        for title, names in (groups or {reference: []}).items():
            yield title, _tested({name: measured[name] for name in (reference, *names)})

    def _by_lesion(self, seeds: Sequence[Sequence[Grading]]) -> Iterator[tuple[str, Table]]:
        groups = [by_lesion(gradings, self.dataset) for gradings in seeds]
        for title, names in LESION_TABLES.items():
            rows = {
                f"{name}, {len(groups[0][name])} images": _by_seed(
                    [_measure_grades(own[name]) for own in groups]
                )
                for name in names
                if groups and name in groups[0]
            }
            if len(rows) > 1:
                yield title, _tested(rows)


def summary(values: Sequence[float], reference: Sequence[float] | None) -> str:
    """The mean over seeds with its interval, and Welch's test against any `reference`."""
    mean, low, high = _mean_and_interval(values)
    interval = [low, high] if low < high else None
    figure = as_text({"value": None if np.isnan(mean) else mean, "interval": interval})
    if reference is None:
        return figure
    with warnings.catch_warnings(action="ignore"):  # equal values have no spread to test
        p = stats.ttest_ind(values, reference, equal_var=False).pvalue
    if not (np.ptp(values) > 0 or np.ptp(reference) > 0):
        return f"{figure}, no spread to test"
    return f"{figure}, p = {p:.2g}" if p <= SIGNIFICANCE else f"{figure}, n.s."


def _mean_and_interval(values: Sequence[float]) -> tuple[float, float, float]:
    """Student's interval, cut to the range from 0 to 1 that all these measures have."""
    mean = float(np.mean(values))
    reach = stats.t.ppf(0.975, len(values) - 1) * np.std(values, ddof=1) / np.sqrt(len(values))
    low, high = np.clip([mean - reach, mean + reach], 0, 1).tolist()
    return mean, low, high


def _tested(rows: Mapping[str, BySeed]) -> Table:
    first = next(iter(rows.values()))
    return {
        name: {
            title: summary(values, None if row is first else first[title])
            for title, values in row.items()
        }
        for name, row in rows.items()
    }


def _by_seed(seeds: Sequence[Mapping[str, float]]) -> BySeed:
    return {TITLES[key]: [figures[key] for figures in seeds] for key in seeds[0]}


def _measure(evaluated: Evaluation) -> dict[str, float]:
    if detections := evaluated.labelled_detections:
        return {key: MEASURES[key]([detections]) for key in ("breast_auroc", "aufroc_0.3")}
    return _measure_grades(evaluated.labelled_gradings)


def _measure_grades(gradings: Sequence[Grading]) -> dict[str, float]:
    return {key: metrics.MEASURES[key]([gradings]) for key in ("balanced_accuracy", "mae")}


def _seeds_figure(measured: Mapping[str, BySeed]) -> Figure:
    """Figure 3 of Ripaud et al.: a dot for each training, and each recipe's mean and interval."""
    titles = list(next(iter(measured.values())))
    figure = Figure((max(9, 1.2 * len(measured)), 4.5), layout="constrained")
    for title, axes in zip(titles, figure.subplots(1, len(titles)), strict=True):
        series = [row[title] for row in measured.values()]
        for place, values in enumerate(series):
            axes.plot([place + 0.1] * len(values), values, "o", color="tab:orange")
        means, lows, highs = np.transpose(list(map(_mean_and_interval, series)))
        reaches = means - lows, highs - means
        axes.errorbar(range(len(series)), means, reaches, fmt="k_:", capsize=5, markersize=14)
        axes.set_xticks(range(len(series)), list(measured), rotation=30, ha="right")
        axes.set(ylabel=title, xlim=(-0.5, len(series) - 0.5))
        axes.grid(alpha=0.3, axis="y")
    return figure


def _changes(reference: Recipe, other: Recipe) -> str:
    # Local weights go with the backbone.
    keys = (key for key in type(reference).model_fields if key != "weights")
    return ", ".join(k for k in keys if getattr(reference, k) != getattr(other, k)) or "nothing"
