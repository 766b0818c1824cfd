"""The `cemtrain` command."""

import argparse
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
    record = RunRecord(recipe=recipe, held_out_fold=arguments.hold_out, data_digest=dataset.digest())
    train(dataset, Run.start(arguments.out, record))
    return 0
