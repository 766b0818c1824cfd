"""The `cemtrain` command."""

import argparse
import importlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

from cemnode.cli.entry import run_command
from cemnode.logs import quieten_dicom_libraries

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


def _add_serving_options(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--scales",
        type=float,
        nargs="+",
        default=[1],
        help="test-time scales up to 1, each run both ways up (default: 1)",
    )
    command.add_argument(
        "--fusion",
        type=float,
        nargs="+",
        default=[0],
        metavar="VIEWS",
        help="detector: how far, from 0 to 1, scores follow the breast's other views (default: 0)",
    )
    command.add_argument(
        "--intensity",
        choices=["texture_from_baseline", "window_from_baseline"],
        help="where the contrast comes from (default: as in training)",
    )
    command.add_argument(
        "--calibrate-grades",
        action="store_true",
        help="BPE: make each grade as frequent as in the readings",
    )


def main(argv: list[str] | None = None) -> int:
    """Run the command in `argv`, and return its exit status."""
    parser = argparse.ArgumentParser(
        prog="cemtrain", description="Train and evaluate cemnode's models. Research use only."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    for add in (_add_data_commands, _add_train, _add_export, _add_evaluate, _add_compare):
        add(commands)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("cemtrain").setLevel(logging.INFO)
    try:
        return run_command(parser, argv)
    except ModuleNotFoundError as error:
        parser.exit(2, f'cemtrain: {error.name} is missing; run pip install ".[train]"\n')


def _add_train(commands: Commands) -> None:
    command = commands.add_parser("train", help="train from a recipe; repeat the command to resume")
    command.add_argument("recipe", type=Path)
    command.add_argument("--data", type=Path, required=True)
    command.add_argument("--out", type=Path, required=True, help="the run's folder")
    command.add_argument("--hold-out", type=int, metavar="FOLD", help="a fold not to train on")
    command.add_argument(
        "--teachers", type=Path, nargs="+", default=[], metavar="RUN", help="runs to distil"
    )
    command.add_argument(
        "--start-from",
        type=Path,
        metavar="FOLDER",
        help="a run or bundle to fine-tune, or the word released",
    )
    command.set_defaults(command=_lazily("train"))


def _add_export(commands: Commands) -> None:
    command = commands.add_parser("export", help="measure, calibrate and write a bundle")
    command.add_argument(
        "runs", type=Path, nargs="+", metavar="RUN", help="several make an ensemble"
    )
    command.add_argument("--data", type=Path, required=True)
    command.add_argument("--out", type=Path, required=True, help="the bundle's folder")
    command.add_argument("--name", required=True)
    command.add_argument("--version", required=True)
    command.add_argument("--note", default="", help="a paragraph for the card, below its results")
    command.add_argument(
        "--validate-with",
        type=Path,
        nargs="+",
        metavar="RUN",
        help="runs of the same recipes, each scored on its held-out fold (default: RUN)",
    )
    command.add_argument(
        "--stand-ins", action="store_true", help="let those runs be of other, cheaper recipes"
    )
    _add_serving_options(command)
    command.set_defaults(command=_lazily("export"))


def _add_evaluate(commands: Commands) -> None:
    command = commands.add_parser("evaluate", help="write figures, curves and the worst misses")
    command.add_argument("--data", type=Path, required=True)
    command.add_argument("--out", type=Path, required=True, help="a folder for the JSON and HTML")
    subject = command.add_mutually_exclusive_group()
    subject.add_argument("--fold", type=int, help="default: every patient the bundles never saw")
    subject.add_argument(
        "--runs", type=Path, nargs="+", help="score runs on the folds they held out"
    )
    for bundle in ("--detector", "--bpe"):
        command.add_argument(
            bundle, type=Path, metavar="BUNDLE", help="default: both released ones"
        )
    command.add_argument(
        "--against", type=Path, metavar="BUNDLE", help="one to compare with, or the word released"
    )
    _add_serving_options(command)
    command.add_argument(
        "--stress", action="store_true", help="with --runs: also score disturbed images (slow)"
    )
    command.set_defaults(command=_lazily("evaluate"))


def _add_compare(commands: Commands) -> None:
    command = commands.add_parser("compare", help="repeat recipes over seeds, against a reference")
    command.add_argument(
        "recipes", type=Path, nargs="+", metavar="RECIPE", help="the first is the reference"
    )
    command.add_argument("--data", type=Path, required=True)
    command.add_argument("--out", type=Path, required=True, help="a folder for runs and tables")
    command.add_argument("--hold-out", type=int, nargs="+", default=[0], metavar="FOLD")
    command.add_argument("--seeds", type=int, default=5, help="trainings per recipe and fold")
    command.set_defaults(command=_lazily("compare"))


def _add_data_commands(commands: Commands) -> None:
    template = commands.add_parser("template", help="write a label sheet for a DICOM archive")
    template.add_argument("source", type=Path, help="the archive's folder")
    template.add_argument("--out", type=Path, required=True, help="an .xlsx or .csv file")
    template.set_defaults(command=_lazily("template"))

    layouts = commands.add_parser("import", help="write a data set").add_subparsers(required=True)
    dicom = layouts.add_parser("dicom", help="from a DICOM archive and a label sheet")
    public = layouts.add_parser("cdd-cesm", help="from the CDD-CESM download")
    for command, name in ((dicom, "import_dicom"), (public, "import_public")):
        command.add_argument("source", type=Path, help="a folder")
        command.add_argument("--out", type=Path, required=True, help="the data set's folder")
        command.set_defaults(command=_lazily(name))
    public.add_argument("--folds", type=Path, help="a table of Patient_ID and fold")
    public.add_argument("--grades", type=Path, help="a table of Image_name and BPE readings")
    dicom.add_argument("--labels", type=Path, required=True, help="an .xlsx or .csv file")
    dicom.add_argument("--grades-from", type=int, choices=[0, 1], help="the number of minimal BPE")
    dicom.add_argument("--skip-bad-rows", action="store_true", help="leave their views out")
    dicom.add_argument("--key", type=Path, help="the private key file (default: OUT-key.csv)")
    dicom.add_argument(
        "--folds", type=int, choices=range(2, 21), default=5, metavar="N", help="default: 5"
    )
    dicom.add_argument("--seed", type=int, default=0, help="of the split")
    for command in (template, dicom):
        command.add_argument("--config", type=Path, help="the node's configuration, for its rules")
        command.add_argument(
            "--also",
            nargs="+",
            default=[],
            choices=["implant", "spot_compression", "magnification"],
            metavar="KIND",
            help="also take views of these kinds: %(choices)s",
        )

    command = commands.add_parser("check", help="count a data set, draw it, and look for leaks")
    command.add_argument("--data", type=Path, required=True)
    command.add_argument(
        "--out", type=Path, help="a folder for the contact sheet (default: DATA/check)"
    )
    command.add_argument("--recipe", type=Path, help="also check the channels that it takes")
    command.set_defaults(command=_lazily("check"))


def _lazily(name: str) -> Callable[[argparse.Namespace], int]:
    """The libraries take seconds to import, and help needs none."""
    module = "data" if name.startswith(("template", "import", "check")) else "models"

    def run(arguments: argparse.Namespace) -> int:
        quieten_dicom_libraries()
        return getattr(importlib.import_module(f"cemtrain.cli.{module}"), name)(arguments)

    return run
