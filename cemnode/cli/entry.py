"""Run a parsed command, turning expected failures into one line and an exit status."""

import argparse
import sys

from cemnode.errors import CemnodeError


def run_command(parser: argparse.ArgumentParser, argv: list[str] | None) -> int:
    arguments = parser.parse_args(argv)
    try:
        return int(arguments.command(arguments))
    except (CemnodeError, OSError) as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
