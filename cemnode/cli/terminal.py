"""Print text that may be a sender's."""

from collections.abc import Iterable, Sequence


def plain(text: object) -> str:
    """Without the control characters that would steer a terminal."""
    return "".join(c if c.isprintable() else "?" for c in str(text))


def print_table(rows: Iterable[Sequence[object]], indent: str = "") -> None:
    cells = [[plain(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print(indent + "  ".join(map(str.ljust, row, widths)).rstrip())
