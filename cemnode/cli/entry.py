"""Run a parsed command, turning expected failures into one line and an exit status."""

import argparse
import os
import sys

from cemnode.errors import CemnodeError


def run_command(parser: argparse.ArgumentParser, argv: list[str] | None) -> int:
    """Call the `command` that parsing gives. Returns its status, or 2 after an expected failure."""
    arguments = parser.parse_args(argv)
    try:
        return int(arguments.command(arguments))
    except BrokenPipeError:  # as under `head`; Python would complain again when it flushes
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (CemnodeError, OSError) as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
