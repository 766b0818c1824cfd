"""Write CSV files in which a sender's text stays text."""

import csv
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

FORMULA_SIGNS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    """Write a table that only its user can read, with the mark by which Excel knows UTF-8."""
    path.touch(mode=0o600)
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_cell, row) for row in rows)


def may_replace(path: Path, header: Sequence[str], has_more_columns: bool = False) -> bool:
    """Whether nothing is at `path`, or else a table that `write_csv` began with this `header`.

    With `has_more_columns`, further columns may follow it.
    """
    if path.is_symlink() or not path.is_file():
        return not os.path.lexists(path)
    start = ",".join(f'"{name}"' for name in header).encode("utf-8-sig")
    with path.open("rb") as file:
        return file.readline(10_000).startswith(start if has_more_columns else start + b"\r\n")


def _cell(value: object) -> object:
    return (
        f"'{value}"
        if isinstance(value, str) and value.lstrip(" ").startswith(FORMULA_SIGNS)
        else value
    )
