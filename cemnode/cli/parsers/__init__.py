"""The arguments of the commands. Nothing here imports a library, so that help is instant."""

import argparse
import importlib
import os
from datetime import date
from pathlib import Path

from cemnode.imports import importing
from cemnode.logs import configure_logging, quieten_dicom_libraries


class Commands:
    """The sub-commands of one parser."""

    def __init__(self, parser: argparse.ArgumentParser) -> None:
        self._choices = parser.add_subparsers(required=True, metavar="COMMAND")

    def group(self, name: str, summary: str) -> "Commands":
        """Add a command that has sub-commands of its own, and return those."""
        return Commands(self._choices.add_parser(name, help=summary, description=summary))

    def add(
        self,
        name: str,
        summary: str,
        target: str = "",
        configured: bool = True,
        reads_dicom: bool = True,
    ) -> argparse.ArgumentParser:
        """Add a command, which takes `--config` if it is `configured`.

        `target` is a module under `cemnode.cli` and its function; by default `name`'s `run`.
        Unless it `reads_dicom`, it starts without loading pydicom.
        """
        module, _, function = (target or f"{name}.run").rpartition(".")

        def run(arguments: argparse.Namespace) -> int:
            configure_logging()
            with importing():
                if reads_dicom:
                    quieten_dicom_libraries()
                code = importlib.import_module(f"cemnode.cli.{module}")
            return getattr(code, function)(arguments)

        command = self._choices.add_parser(name, help=summary, description=summary)
        command.set_defaults(command=run)
        if configured:
            default = Path(os.environ.get("CEMNODE_CONFIG") or "cemnode.toml")
            meaning = "default: $CEMNODE_CONFIG, or else cemnode.toml"
            command.add_argument(
                "--config", type=Path, default=default, metavar="FILE", help=meaning
            )
        return command


def add_days(command: argparse.ArgumentParser) -> None:
    """Add `--from` and `--to`, which give `first` and `last`: a date, or None."""
    for option, name in (("--from", "first"), ("--to", "last")):
        meaning = f"the {name} study date"
        command.add_argument(option, dest=name, type=day, metavar="YYYY-MM-DD", help=meaning)


def count(text: str) -> int:
    """An argument that is a whole number from 0 up."""
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise argparse.ArgumentTypeError(f"{text!r} is not a count")
    return int(text)


def day(text: str) -> date:
    """An argument that is a date, with the year first."""
    try:
        return date.fromisoformat(text.strip().replace("/", "-").replace(".", "-"))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a date like 2025-01-31") from None
