"""The `cemtrain` command."""

import argparse
import logging
from pathlib import Path

from cemnode.cli.entry import run_command
from cemtrain.errors import DataError

DEFAULT_SERVING = ([1], [0, 0], False)


def _add_serving_options(command: argparse.ArgumentParser) -> None:
    scales, fusion, _ = DEFAULT_SERVING
    command.add_argument(
        "--scales",
        type=float,
        nargs="+",
        default=scales,
        help="test-time scales up to 1, each run both ways up (default: 1)",
    )
    command.add_argument(
        "--fusion",
        type=float,
        nargs=2,
        default=fusion,
        metavar=("VIEWS", "BREAST"),
        help="detector: how far, from 0 to 1, scores follow the breast's other views, and go "
        "against the other breast (default: 0 0)",
    )
    command.add_argument(
        "--calibrate-grades",
        action="store_true",
        help="BPE: make each grade as frequent as in the readings",
    )


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="cemtrain", description="Train and evaluate cemnode's models. Research use only."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    command = commands.add_parser("import", help="turn a download into a data set")
    command.add_argument("layout", choices=["cdd-cesm"])
    command.add_argument("source", type=Path, help="the folder of the download")
    command.add_argument("--out", type=Path, required=True, help="the data set's folder")
    command.add_argument("--folds", type=Path, help="a table of Patient_ID and fold")
    command.add_argument("--grades", type=Path, help="a table of Image_name and BPE readings")
    command.set_defaults(command=_import)

    command = commands.add_parser("train", help="train from a recipe; repeat the command to resume")
    command.add_argument("recipe", type=Path)
    command.add_argument("--data", type=Path, required=True)
    command.add_argument("--out", type=Path, required=True, help="the run's folder")
    command.add_argument("--hold-out", type=int, metavar="FOLD", help="a fold not to train on")
    command.add_argument(
        "--teachers", type=Path, nargs="+", default=[], metavar="RUN", help="runs to distil"
    )
    command.add_argument("--start-from", type=Path, metavar="RUN", help="a run to fine-tune")
    command.set_defaults(command=_train)

    command = commands.add_parser("export", help="measure, calibrate and write a bundle")
    command.add_argument(
        "runs", type=Path, nargs="+", metavar="RUN", help="several make an ensemble"
    )
    command.add_argument("--data", type=Path, required=True)
    command.add_argument("--out", type=Path, required=True, help="the bundle's folder")
    command.add_argument("--name", required=True)
    command.add_argument("--version", required=True)
    command.add_argument(
        "--validate-with",
        type=Path,
        nargs="+",
        metavar="RUN",
        help="runs of the same recipes, each scored on its held-out fold (default: RUN)",
    )
    _add_serving_options(command)
    command.set_defaults(command=_export)

    command = commands.add_parser("evaluate", help="write figures, curves and the worst misses")
    command.add_argument("--data", type=Path, required=True)
    command.add_argument("--out", type=Path, required=True, help="a folder for the JSON and HTML")
    subject = command.add_mutually_exclusive_group(required=True)
    subject.add_argument("--fold", type=int, help="score bundles on it, through cemnode analyze")
    subject.add_argument(
        "--runs", type=Path, nargs="+", help="score runs on the folds they held out"
    )
    for bundle in ("--detector", "--bpe"):
        command.add_argument(bundle, type=Path, help="with --fold (default: the released bundle)")
    _add_serving_options(command)
    command.add_argument(
        "--stress", action="store_true", help="with --runs: also score disturbed images (slow)"
    )
    command.set_defaults(command=_evaluate)

    command = commands.add_parser("compare", help="repeat recipes over seeds, against a reference")
    command.add_argument(
        "recipes", type=Path, nargs="+", metavar="RECIPE", help="the first is the reference"
    )
    command.add_argument("--data", type=Path, required=True)
    command.add_argument("--out", type=Path, required=True, help="a folder for runs and tables")
    command.add_argument("--hold-out", type=int, nargs="+", default=[0], metavar="FOLD")
    command.add_argument("--seeds", type=int, default=5, help="trainings per recipe and fold")
    command.set_defaults(command=_compare)

    logging.basicConfig(format="%(message)s")
    logging.getLogger("cemtrain").setLevel(logging.INFO)
    try:
        return run_command(parser, argv)
    except ModuleNotFoundError as error:
        parser.exit(2, f'cemtrain: {error.name} is missing; run pip install ".[train]"\n')


def _import(arguments: argparse.Namespace) -> int:
    from cemtrain.cdd_cesm import TABLES, import_cdd_cesm

    dataset, notes = import_cdd_cesm(
        arguments.source,
        arguments.out,
        arguments.folds or TABLES / "folds.csv",
        arguments.grades or TABLES / "bpe-model-labelled.csv",
    )
    patients = len({case.patient for case in dataset.cases})
    print(f"Imported {len(dataset.cases)} views of {patients} patients.", *notes, sep="\n")
    return 0


def _train(arguments: argparse.Namespace) -> int:
    from cemtrain.dataset import Dataset
    from cemtrain.recipe import read_recipe
    from cemtrain.run import Run
    from cemtrain.train import train

    recipe, dataset = read_recipe(arguments.recipe), Dataset.load(arguments.data)
    teachers = list(map(Run.open, arguments.teachers))
    origin = Run.open(arguments.start_from) if arguments.start_from else None
    run = Run.start(arguments.out, recipe, dataset, arguments.hold_out, teachers, origin)
    train(dataset, run, teachers, origin)
    return 0


def _export(arguments: argparse.Namespace) -> int:
    from cemtrain.dataset import Dataset
    from cemtrain.ensemble import Ensemble
    from cemtrain.export import export
    from cemtrain.figures import headline_markdown
    from cemtrain.run import Run

    dataset = Dataset.load(arguments.data)
    ensemble = Ensemble(list(map(Run.open, arguments.runs)), dataset)
    folds = Ensemble.by_fold(
        list(map(Run.open, arguments.validate_with or arguments.runs)), dataset
    )
    draft = ensemble.draft_manifest(
        arguments.scales, arguments.fusion, arguments.name, arguments.version
    )
    manifest = export(ensemble, folds, draft, arguments.out, arguments.calibrate_grades)
    print(headline_markdown(manifest.measured["out_of_fold"]))
    return 0


def _evaluate(arguments: argparse.Namespace) -> int:
    from cemtrain import evaluation
    from cemtrain.dataset import Dataset
    from cemtrain.page import as_markdown, write_evaluation
    from cemtrain.run import Run

    dataset = Dataset.load(arguments.data)
    bundles = {key: path for key in ("detector", "bpe") if (path := getattr(arguments, key))}
    options = arguments.scales, arguments.fusion, arguments.calibrate_grades, arguments.stress
    if bundles if arguments.runs else options != (*DEFAULT_SERVING, False):
        raise DataError("--detector and --bpe go with --fold; the other options go with --runs")
    if arguments.runs:
        evaluated = evaluation.of_runs(dataset, list(map(Run.open, arguments.runs)), *options)
    else:
        evaluated = evaluation.of_bundles(dataset, arguments.fold, bundles)
    print(as_markdown(write_evaluation(arguments.out, dataset, evaluated)))
    return 0


def _compare(arguments: argparse.Namespace) -> int:
    from cemtrain.compare import compare
    from cemtrain.dataset import Dataset

    dataset = Dataset.load(arguments.data)
    print(compare(arguments.recipes, dataset, arguments.hold_out, arguments.seeds, arguments.out))
    return 0
