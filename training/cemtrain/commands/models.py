"""`train`, `export`, `evaluate` and `compare`."""

import argparse

import tomli_w

from cemtrain import checks, evaluation, parallel
from cemtrain.commands import DEFAULT_SERVING
from cemtrain.compare import compare as compare_recipes
from cemtrain.dataset import Dataset
from cemtrain.ensemble import Ensemble
from cemtrain.errors import DataError
from cemtrain.export import export as export_bundle
from cemtrain.figures import headline_markdown
from cemtrain.model_card import threshold_doubts
from cemtrain.origin import open_origin
from cemtrain.page import as_markdown, write_evaluation
from cemtrain.recipe import read_recipe
from cemtrain.run import Run
from cemtrain.train import train as train_run


def train(arguments: argparse.Namespace) -> int:
    recipe, dataset = read_recipe(arguments.recipe), Dataset.load(arguments.data)
    teachers, origin = list(map(Run.open, arguments.teachers)), None
    if arguments.start_from:
        folder = evaluation.located(arguments.start_from, evaluation.TASKS[recipe.task])
        origin = Run.open(folder) if (folder / "run.json").exists() else open_origin(folder, recipe)
    checks.check(dataset, recipe)
    with parallel.joined():
        with parallel.first_one_first():
            run = Run.start(arguments.out, recipe, dataset, arguments.hold_out, teachers, origin)
        train_run(dataset, run, teachers, origin)
    return 0


def export(arguments: argparse.Namespace) -> int:
    dataset = Dataset.load(arguments.data)
    ensemble = Ensemble(list(map(Run.open, arguments.runs)), dataset)
    folds = Ensemble.by_fold(
        list(map(Run.open, arguments.validate_with or arguments.runs)), dataset
    )
    draft = ensemble.draft_manifest(
        arguments.scales, arguments.fusion, arguments.name, arguments.version
    )
    manifest = export_bundle(ensemble, folds, draft, arguments.out, arguments.calibrate_grades)
    figures = headline_markdown(manifest.measured["out_of_fold"])
    print(figures, *threshold_doubts(manifest), sep="\n\n")
    setting = tomli_w.dumps({evaluation.TASKS[manifest.task]: str(arguments.out.resolve())})
    print(f"\nTo serve it, put this under [models] in the node's configuration:\n{setting}", end="")
    return 0


def evaluate(arguments: argparse.Namespace) -> int:
    dataset = Dataset.load(arguments.data)
    bundles = {
        key: evaluation.located(path, key)
        for key in evaluation.TASKS.values()
        if (path := getattr(arguments, key))
    }
    options = arguments.scales, arguments.fusion, arguments.calibrate_grades, arguments.stress
    if (bundles or arguments.against) if arguments.runs else options != (*DEFAULT_SERVING, False):
        raise DataError(
            "--detector, --bpe and --against are for bundles; the other options go with --runs"
        )
    if arguments.runs:
        evaluated = evaluation.of_runs(dataset, list(map(Run.open, arguments.runs)), *options)
    else:
        evaluated = evaluation.of_bundles(dataset, arguments.fold, bundles, arguments.against)
    print(as_markdown(write_evaluation(arguments.out, dataset, evaluated)))
    return 0


def compare(arguments: argparse.Namespace) -> int:
    dataset = Dataset.load(arguments.data)
    for path in arguments.recipes:
        checks.check_channels(dataset, read_recipe(path))
    checks.check(dataset)
    print(
        compare_recipes(
            arguments.recipes, dataset, arguments.hold_out, arguments.seeds, arguments.out
        )
    )
    return 0
