"""What a user may say about how a sheet is to be read."""

import argparse
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

IGNORE = "ignore"


class DateOrder(StrEnum):
    """Which of the first two numbers of a date is the day."""

    DAY_FIRST = "dmy"
    MONTH_FIRST = "mdy"


def words(text: str) -> list[str]:
    """The words and numbers of a heading or value, in lower case and without accents."""
    letters = unicodedata.normalize("NFKD", text.casefold())
    return re.findall(r"[^\W\d_]+|\d+", re.sub("[\u0300-\u036f]", "", letters))


def squeezed(text: str) -> str:
    """`words` without the gaps, so that `Patient ID` and `patientID` are the same."""
    return "".join(words(text))


@dataclass(frozen=True)
class SheetOptions:
    """`renamed` gives known words for a sheet's own headings, worksheets and values."""

    renamed: Mapping[str, str] = field(default_factory=dict)
    date_order: DateOrder | None = None

    @classmethod
    def from_arguments(cls, arguments: argparse.Namespace) -> "SheetOptions":
        """From the options that `add_sheet_options` added."""
        return cls(dict(arguments.map), arguments.date_order)

    def rename(self, *spellings: str) -> str | None:
        """What the first of these that the user mapped stands for. Case and spacing are free."""
        for spelling in map(_loose, spellings):
            for source, target in self.renamed.items():
                if _loose(source) == spelling:
                    return target
        return None


def add_sheet_options(command: argparse.ArgumentParser) -> None:
    """Add `--map` and `--date-order` to a command that reads a sheet."""
    command.add_argument(
        "--map",
        type=_pair,
        action="append",
        default=[],
        metavar="FROM=TO",
        help="what a heading or value means, as in Brust=side, Result:1=malignant or Ward=ignore; "
        "may be repeated",
    )
    command.add_argument(
        "--date-order",
        type=DateOrder,
        choices=list(DateOrder),
        help="whether 01/02/2025 has the day or the month first",
    )


def _pair(text: str) -> tuple[str, str]:
    source, _, target = text.rpartition("=")
    if not (source.strip() and target.strip()):
        raise argparse.ArgumentTypeError(f"expected FROM=TO, not {text!r}")
    return source.strip(), target.strip()


def _loose(text: str) -> str:
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", text).casefold())
