"""The command line. Commands import their libraries when they run, so that help is instant."""

import argparse
import importlib

from cemnode import __version__
from cemnode.cli.entry import run_command
from cemnode.cli.parsers import Commands

# The modules of `cemnode.cli.parsers`, in the order of the help.
PARSERS = (
    "demo",
    "node",
    "evaluation",
    "stats",
    "users",
)


def main(argv: list[str] | None = None) -> int:
    """Run the command in `argv`, by default this process's, and return its exit status."""
    parser = argparse.ArgumentParser(
        prog="cemnode",
        description="A DICOM node for contrast-enhanced mammography. "
        "Research use only, not for diagnosis.",
    )
    parser.add_argument("--version", action="version", version=f"cemnode {__version__}")
    commands = Commands(parser)
    for name in PARSERS:
        importlib.import_module(f"cemnode.cli.parsers.{name}").add_commands(commands)
    return run_command(parser, argv)
