"""Talk to the user at a terminal. Text may be a sender's."""

import getpass
import sys
from collections.abc import Iterable, Sequence

from cemnode.errors import CemnodeError


def plain(text: object) -> str:
    """Without the control characters that would steer a terminal."""
    return "".join(c if c.isprintable() else "?" for c in str(text))


def print_table(rows: Iterable[Sequence[object]], indent: str = "") -> None:
    """Print rows of equal length in aligned columns."""
    cells = [[plain(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print(indent + "  ".join(map(str.ljust, row, widths)).rstrip())


def will_ask(is_confirmed: bool) -> bool:
    """Whether `confirm` asks. A script, which has no terminal, is not asked."""
    return not is_confirmed and bool(sys.stdin and sys.stdin.isatty() and sys.stdout.isatty())


def confirm(question: str, is_confirmed: bool) -> None:
    """Ask before something is deleted. Raises `CemnodeError` unless the answer is yes."""
    if will_ask(is_confirmed):
        print(f"{plain(question)} [y/N] ", end="", flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise CemnodeError("nothing was deleted")


def acting_user() -> str:
    """Who is giving a command, for the audit trail."""
    try:
        name = getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        name = "a user"
    return f"{name} at the command line"
