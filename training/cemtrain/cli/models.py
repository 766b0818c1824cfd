"""`train`, `export`, `evaluate` and `compare`."""

import argparse
import logging

import tomli_w

from cemnode.analysis.bundle import Bundle
from cemnode.imaging.intensity import Intensity
from cemtrain.data import checks
from cemtrain.data.dataset import CaseSet
from cemtrain.engine import distributed
from cemtrain.engine.origin import open_origin
from cemtrain.engine.recipe import read_recipe
from cemtrain.engine.run import Run
from cemtrain.engine.train import train as train_run
from cemtrain.errors import DataError
from cemtrain.evaluate.bundles import TASKS, located, of_bundles
from cemtrain.evaluate.compare import compare as compare_recipes
from cemtrain.evaluate.figures import headline_markdown
from cemtrain.evaluate.report import REPORT_FILES, as_markdown, write_evaluation
from cemtrain.export.bundle import export as export_bundle
from cemtrain.export.ensemble import PLAIN_SERVING, Ensemble, Serving
from cemtrain.export.model_card import threshold_doubts
from cemtrain.export.preview import of_runs
from cemtrain.output_folder import OutputFolder

log = logging.getLogger(__name__)


def train(arguments: argparse.Namespace) -> int:
    """`cemtrain train`."""
    recipe = read_recipe(arguments.recipe)
    dataset = CaseSet.load(arguments.data)
    teachers = list(map(Run.open, arguments.teachers))
    origin: Run | Bundle | None = None
    if arguments.start_from:
        folder = located(arguments.start_from, TASKS[recipe.task])
        origin = Run.open(folder) if (folder / "run.json").exists() else open_origin(folder, recipe)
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
    manifest = export_bundle(
        ensemble, folds, draft, arguments.out, serving.calibrate_grades, arguments.note
    )
    figures = headline_markdown(manifest.measured["out_of_fold"])
    print(figures, *threshold_doubts(manifest), sep="\n\n")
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
    for path in arguments.recipes:
        checks.check_channels(dataset, read_recipe(path))
    checks.check(dataset)
    tables = compare_recipes(
        arguments.recipes, dataset, arguments.hold_out, arguments.seeds, arguments.out, of_runs
    )
    print(tables)
    return 0


def _serving(arguments: argparse.Namespace) -> Serving:
    other_views, *further = arguments.fusion
    if any(further):
        log.warning("only the first value of --fusion counts: the other breast has no say")
    intensity = Intensity(arguments.intensity) if arguments.intensity else None
    return Serving(tuple(arguments.scales), other_views, arguments.calibrate_grades, intensity)
