"""The `cemtrain` command."""

import argparse
import json
import logging
from pathlib import Path

from cemnode.cli.entry import run_command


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
    command.set_defaults(command=_train)

    command = commands.add_parser("export", help="measure, calibrate and write a bundle")
    command.add_argument("run", type=Path, help="the run whose weights the bundle takes")
    command.add_argument("--data", type=Path, required=True)
    command.add_argument("--out", type=Path, required=True, help="the bundle's folder")
    command.add_argument("--name", required=True)
    command.add_argument("--version", required=True)
    command.add_argument(
        "--validate-with",
        type=Path,
        nargs="+",
        metavar="RUN",
        help="runs of the same recipe, each scored on its held-out fold (default: RUN)",
    )
    command.set_defaults(command=_export)

    command = commands.add_parser(
        "evaluate", help="score bundles through DICOM and cemnode analyze"
    )
    command.add_argument("--data", type=Path, required=True)
    command.add_argument("--fold", type=int, required=True, help="one the bundles did not train on")
    command.add_argument(
        "--detector", type=Path, metavar="BUNDLE", help="default: the released one"
    )
    command.add_argument("--bpe", type=Path, metavar="BUNDLE", help="default: the released one")
    command.add_argument("--out", type=Path, metavar="FILE", help="also write the figures as JSON")
    command.set_defaults(command=_evaluate)

    logging.basicConfig(format="%(message)s")
    logging.getLogger("cemtrain").setLevel(logging.INFO)
    return run_command(parser, argv)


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
    from cemtrain.run import Run, RunRecord
    from cemtrain.train import train

    recipe, dataset = read_recipe(arguments.recipe), Dataset.load(arguments.data)
    if arguments.hold_out is not None:
        dataset.fold(arguments.hold_out)
    record = RunRecord(
        recipe=recipe, held_out_fold=arguments.hold_out, data_digest=dataset.digest()
    )
    train(dataset, Run.start(arguments.out, record))
    return 0


def _export(arguments: argparse.Namespace) -> int:
    from cemtrain.dataset import Dataset
    from cemtrain.export import export
    from cemtrain.model_card import figures_table
    from cemtrain.run import Run

    run, dataset = Run.open(arguments.run), Dataset.load(arguments.data)
    validation = [Run.open(folder) for folder in arguments.validate_with or [arguments.run]]
    manifest = export(run, validation, dataset, arguments.out, arguments.name, arguments.version)
    print(figures_table(manifest.measured["out_of_fold"]))
    return 0


def _evaluate(arguments: argparse.Namespace) -> int:
    from cemtrain.dataset import Dataset
    from cemtrain.evaluate import evaluate
    from cemtrain.model_card import figures_table

    dataset = Dataset.load(arguments.data)
    bundles = {key: path for key in ("detector", "bpe") if (path := getattr(arguments, key))}
    results = evaluate(dataset, dataset.fold(arguments.fold), bundles)
    if arguments.out:
        arguments.out.write_text(json.dumps(results, indent=2) + "\n")
    print(results["notice"], figures_table(results["detection"] | results["bpe"]), sep="\n")
    return 0
