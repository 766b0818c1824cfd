"""The `cemtrain` command."""

import argparse
import logging

from cemnode.cli.entry import run_command
from cemtrain.cli.parsers import data as data_parsers
from cemtrain.cli.parsers import evaluation as evaluation_parsers
from cemtrain.cli.parsers import models as model_parsers


def main(argv: list[str] | None = None) -> int:
    """Run the command in `argv`, and return its exit status."""
    parser = argparse.ArgumentParser(
        prog="cemtrain", description="Train and evaluate cemnode's models. Research use only."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    layouts = commands.add_parser("import", help="write a data set").add_subparsers(required=True)
    data_parsers.add_commands(commands, layouts)
    model_parsers.add_commands(commands)
    evaluation_parsers.add_commands(commands, layouts)

    logging.basicConfig(format="%(message)s")
    logging.getLogger("cemtrain").setLevel(logging.INFO)
    try:
        return run_command(parser, argv)
    except ModuleNotFoundError as error:
        parser.exit(2, f'cemtrain: {error.name} is missing; run pip install ".[train]"\n')
