"""The arguments of `cemnode stats`."""

from pathlib import Path

from cemnode.cli.parsers import Commands, add_days


def add_commands(commands: Commands) -> None:
    """Add `stats`."""
    command = commands.add("stats", "print an evaluation's figures", "evaluation.stats.run")
    command.add_argument("--json", action="store_true", help="print JSON")
    add_days(command)
    command.add_argument(
        "--only",
        nargs=2,
        metavar=("BY", "GROUP"),
        help="one subgroup; BY is scanner, month, bpe or readers_bpe",
    )
    for option in ("--detector", "--bpe"):
        meaning = "the exams of this model (default: the latest in these days)"
        command.add_argument(option, default="", metavar="ID", help=meaning)
    command.add_argument("--plots", type=Path, metavar="DIR", help="also save the plots as SVG")
    meaning = "also list the breasts on which a shadow disagrees"
    command.add_argument("--disagreements", action="store_true", help=meaning)
