"""The arguments of `import node` and `calibrate`, which improve models on a node's evaluation."""

import os
from pathlib import Path

from cemnode.cli.parsers import add_days
from cemtrain.cli.parsers import Commands, lazily
from cemtrain.cli.parsers.data import add_target


def add_commands(commands: Commands, layouts: Commands) -> None:
    """`layouts` are the sub-commands of `import`."""
    command = layouts.add_parser("node", help="from a node's kept exams, reviews and outcomes")
    command.add_argument("--out", type=Path, required=True, help="the data set's folder")
    command.add_argument(
        "--config",
        type=Path,
        default=Path(os.environ.get("CEMNODE_CONFIG") or "cemnode.toml"),
        help="the node's (default: $CEMNODE_CONFIG, or else cemnode.toml)",
    )
    add_days(command)
    command.add_argument(
        "--normal-by-readers",
        action="store_true",
        help="without an outcome, take a breast as normal if every reader found it so",
    )
    add_target(command)
    command.set_defaults(command=lazily("node.import_node"))

    summary = "fit a bundle's threshold or BPE borders to a data set, without training"
    command = commands.add_parser("calibrate", help=summary)
    command.add_argument("--data", type=Path, required=True)
    command.add_argument(
        "--out", type=Path, required=True, help="gets the folders detector and bpe"
    )
    for option in ("--detector", "--bpe"):
        meaning = "a folder, or the word released (default: both released ones)"
        command.add_argument(option, type=Path, metavar="BUNDLE", help=meaning)
    command.add_argument("--name", help="default: as before")
    command.add_argument("--version", help="default: as before, with the data set's digest")
    command.set_defaults(command=lazily("calibrate.calibrate"))
