"""`recipes`, `train`, `export`, `evaluate` and `compare`."""

import argparse
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import tomli_w

from cemnode.analysis.bundle import Bundle
from cemnode.imaging.intensity import Intensity
from cemtrain.data import checks
from cemtrain.data.dataset import CaseSet
from cemtrain.engine import distributed
from cemtrain.engine.origin import open_origin
from cemtrain.engine.recipe import Recipe, as_toml, find_recipe, named_recipes, read_recipe
from cemtrain.engine.run import Run
from cemtrain.engine.train import train as train_run
from cemtrain.errors import DataError
from cemtrain.evaluate.bundles import TASKS, located, of_bundles
from cemtrain.evaluate.compare import Comparison
from cemtrain.evaluate.figures import headline_markdown
from cemtrain.evaluate.report import REPORT_FILES, Evaluation, as_markdown, write_evaluation
from cemtrain.export.bundle import export as export_bundle
from cemtrain.export.ensemble import PLAIN_SERVING, Ensemble, Serving
from cemtrain.export.model_card import remarks
from cemtrain.export.preview import of_runs
from cemtrain.output_folder import OutputFolder

Source = TypeVar("Source", bound=Run | Bundle)

log = logging.getLogger(__name__)


def recipes(arguments: argparse.Namespace) -> int:
    """`cemtrain recipes`."""
    if arguments.recipe:
        print(as_toml(read_recipe(arguments.recipe)), end="")
    else:
        print(*named_recipes(), sep="\n")
    return 0


def train(arguments: argparse.Namespace) -> int:
    """`cemtrain train`."""
    recipe = read_recipe(arguments.recipe)
    dataset = CaseSet.load(arguments.data)
    teachers = list(map(Run.open, arguments.teachers))
    origin = _open_origin(arguments.start_from, recipe) if arguments.start_from else None
    checks.check(dataset, recipe)
    with distributed.joined():
        with distributed.first_process_first():
            run = Run.start(arguments.out, recipe, dataset, arguments.hold_out, teachers, origin)
        train_run(dataset, run, teachers, origin)
    return 0


def export(arguments: argparse.Namespace) -> int:
    """`cemtrain export`."""
    dataset = CaseSet.load(arguments.data)
    serving = _serving(arguments)
    ensemble = Ensemble(list(map(Run.open, arguments.runs)), dataset)
    scored = list(map(Run.open, arguments.validate_with or arguments.runs))
    folds = Ensemble.by_fold(scored, dataset)
    if ensemble.recipes[0].interface != folds[0].recipes[0].interface:
        raise DataError("the runs to validate with must take the same input, for the same task")
    if not (ensemble.is_like(folds[0]) or arguments.stand_ins):
        raise DataError(
            "the runs to validate with were trained with other recipes; "
            "with --stand-ins, the card and every report say so"
        )
    draft = ensemble.draft_manifest(serving, arguments.name, arguments.version)
    manifest = export_bundle(ensemble, folds, draft, arguments.out, serving, arguments.note)
    figures = headline_markdown(manifest.measured["out_of_fold"])
    print(figures, *remarks(manifest, ensemble), sep="\n\n")
    setting = tomli_w.dumps({TASKS[manifest.task]: str(arguments.out.resolve())})
    print(f"\nTo serve it, put this under [models] in the node's configuration:\n{setting}", end="")
    return 0


def evaluate(arguments: argparse.Namespace) -> int:
    """`cemtrain evaluate`."""
    dataset = CaseSet.load(arguments.data)
    serving = _serving(arguments)
    OutputFolder(arguments.out).check(REPORT_FILES)
    named = {key: getattr(arguments, key) for key in TASKS.values()}
    bundles = {key: located(path, key) for key, path in named.items() if path}
    if arguments.runs:
        if bundles or arguments.against:
            raise DataError("--detector, --bpe and --against are for bundles, not for --runs")
        evaluated = of_runs(dataset, list(map(Run.open, arguments.runs)), serving, arguments.stress)
    else:
        if serving != PLAIN_SERVING or arguments.stress:
            raise DataError("a bundle is served as its manifest says; these options go with --runs")
        evaluated = of_bundles(dataset, arguments.fold, bundles, arguments.against)
    print(as_markdown(write_evaluation(arguments.out, dataset, evaluated)))
    return 0


def compare(arguments: argparse.Namespace) -> int:
    """`cemtrain compare`."""
    dataset = CaseSet.load(arguments.data)
    paths = dict.fromkeys(find_recipe(name).resolve() for name in arguments.recipes)
    named = {path.stem: read_recipe(path) for path in paths}
    if len(named) < len(paths):
        raise DataError("the recipes' file names must differ")
    comparison = Comparison(named, dataset, arguments.seeds)
    for recipe in named.values():
        checks.check_channels(dataset, recipe)
    checks.check(dataset)
    serving = _serving(arguments)
    teachers = list(map(Run.open, arguments.teachers))
    folds = sorted(set(arguments.hold_out))

    def train_and_score(recipe: Recipe, folder: Path) -> Evaluation:
        origins = [_open_origin(path, recipe) for path in arguments.start_from]
        runs = []
        for fold in folds:
            own_teachers = _of_fold(teachers, fold, "--teachers")
            fitting = origins if len(origins) == 1 else _of_fold(origins, fold, "--start-from")
            if len(fitting) > 1:
                raise DataError(f"more than one under --start-from held out fold {fold}")
            origin = next(iter(fitting), None)
            out = folder / f"seed-{recipe.seed}-fold-{fold}"
            runs.append(Run.start(out, recipe, dataset, fold, own_teachers, origin))
            log.info("training %s", out)
            train_run(dataset, runs[-1], own_teachers, origin)
        return of_runs(dataset, runs, serving)

    print(comparison.run(arguments.out, train_and_score))
    return 0


def _open_origin(path: Path, recipe: Recipe) -> Run | Bundle:
    folder = located(path, TASKS[recipe.task])
    return Run.open(folder) if (folder / "run.json").exists() else open_origin(folder, recipe)


def _of_fold(sources: Sequence[Source], fold: int, option: str) -> list[Source]:
    """The runs or bundles that held out `fold`. If there are any at all, one must have."""
    own = [source for source in sources if _held_out_fold(source) == fold]
    if sources and not own:
        raise DataError(f"nothing under {option} held out fold {fold}")
    return own


def _held_out_fold(source: Run | Bundle) -> int | None:
    if isinstance(source, Run):
        return source.record.held_out_fold
    return source.manifest.measured.get("weights_held_out_fold")


def _serving(arguments: argparse.Namespace) -> Serving:
    other_views, *further = arguments.fusion or [None]
    if any(further):
        log.warning("only the first value of --fusion counts: the other breast has no say")
    intensity = Intensity(arguments.intensity) if arguments.intensity else None
    scales = tuple(arguments.scales) if arguments.scales else None
    return Serving(scales, other_views, arguments.calibrate_grades, intensity)
