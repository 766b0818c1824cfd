"""The command line. Commands import their libraries when they run, so that help is instant."""

import argparse
import importlib
from collections.abc import Callable
from pathlib import Path

from cemnode import __version__
from cemnode.cli.entry import run_command
from cemnode.logs import configure_logging, quieten_dicom_libraries


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="cemnode",
        description="A DICOM node for contrast-enhanced mammography. "
        "Research use only, not for diagnosis.",
    )
    parser.add_argument("--version", action="version", version=f"cemnode {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, summary: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(command=_module_command(name))
        return command

    command = add("demo", "push a simulated study through a node and a stand-in PACS")
    command.add_argument("--out", type=Path, default=Path("cemnode-demo"), metavar="DIR")

    command = add("serve", "receive studies and send results until stopped")
    command.add_argument("--config", type=Path, required=True, metavar="FILE")

    command = add("analyze", "analyse DICOM files, and write one folder per study")
    command.add_argument("paths", type=Path, nargs="+", metavar="PATH", help="files or folders")
    command.add_argument("--out", type=Path, required=True, metavar="DIR")
    command.add_argument(
        "--config", type=Path, metavar="FILE", help="for its site rules, models and outputs"
    )
    return run_command(parser, argv)


def _module_command(name: str) -> Callable[[argparse.Namespace], int]:
    def run(arguments: argparse.Namespace) -> int:
        configure_logging()
        quieten_dicom_libraries()
        return importlib.import_module(f"cemnode.cli.{name}").run(arguments)

    return run
