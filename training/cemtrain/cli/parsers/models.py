"""The arguments of `recipes`, `train`, `export`, `evaluate` and `compare`."""

import argparse
from pathlib import Path

from cemtrain.cli.parsers import Commands, lazily

RECIPE_HELP = "a TOML file, or a name from `cemtrain recipes`"


def add_commands(commands: Commands) -> None:
    """Add the commands that train and judge models."""
    for add in (_add_recipes, _add_train, _add_export, _add_evaluate, _add_compare):
        add(commands)


def _add_recipes(commands: Commands) -> None:
    command = commands.add_parser("recipes", help="list the recipes, or print one in full")
    command.add_argument("recipe", type=Path, nargs="?", help=RECIPE_HELP)
    command.set_defaults(command=lazily("models.recipes"))


def _add_train(commands: Commands) -> None:
    command = commands.add_parser("train", help="train from a recipe; repeat the command to resume")
    command.add_argument("recipe", type=Path, help=RECIPE_HELP)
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
    command.set_defaults(command=lazily("models.train"))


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
    command.set_defaults(command=lazily("models.export"))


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
    command.set_defaults(command=lazily("models.evaluate"))


def _add_compare(commands: Commands) -> None:
    command = commands.add_parser("compare", help="repeat recipes over seeds, against a reference")
    command.add_argument(
        "recipes", type=Path, nargs="+", metavar="RECIPE", help="the first is the reference"
    )
    command.add_argument("--data", type=Path, required=True)
    command.add_argument("--out", type=Path, required=True, help="a folder for runs and tables")
    command.add_argument("--hold-out", type=int, nargs="+", default=[0], metavar="FOLD")
    command.add_argument("--seeds", type=int, default=5, help="trainings per recipe and fold")
    command.add_argument(
        "--teachers",
        type=Path,
        nargs="+",
        default=[],
        metavar="RUN",
        help="runs to distil, each into the trainings that hold out its fold",
    )
    command.add_argument(
        "--start-from",
        type=Path,
        nargs="+",
        default=[],
        metavar="FOLDER",
        help="a run or bundle to fine-tune, or the word released; or one for each fold",
    )
    _add_serving_options(command)
    command.set_defaults(command=lazily("models.compare"))


def _add_serving_options(parser: argparse.ArgumentParser) -> None:
    command = parser.add_argument_group(
        "serving", "A fine-tuning's defaults are those of the bundle that it started from."
    )
    command.add_argument(
        "--scales",
        type=float,
        nargs="+",
        help="test-time scales up to 1, each run both ways up (default: 1)",
    )
    command.add_argument(
        "--fusion",
        type=float,
        nargs="+",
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
        action=argparse.BooleanOptionalAction,
        help="BPE: make each grade as frequent as in the readings",
    )
