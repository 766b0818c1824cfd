"""The arguments of `cemnode demo`."""

from pathlib import Path

from cemnode.cli.parsers import Commands, count


def add_commands(commands: Commands) -> None:
    """Add `demo`."""
    summary = "push a simulated study through a node and a stand-in PACS"
    command = commands.add("demo", summary, configured=False)
    command.add_argument("--out", type=Path, default=Path("cemnode-demo"), metavar="DIR")
    command.add_argument("--stay", action="store_true", help="keep the console up until Ctrl-C")
    instead = command.add_mutually_exclusive_group()
    instead.add_argument(
        "--evaluation",
        type=count,
        nargs="?",
        const=42,
        metavar="EXAMS",
        help="show an evaluation of simulated exams instead (default: %(const)s)",
    )
    instead.add_argument("--to", metavar="[TITLE@]HOST:PORT", help="push it to a running node")
    command.add_argument("--calling", default="MODALITY", metavar="TITLE", help="with --to")
