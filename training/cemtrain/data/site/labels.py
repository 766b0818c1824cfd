"""Read a site's label sheet. Every row that cannot be used is reported, not just the first."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cemnode.analysis.results import BPE_LEVELS, Box
from cemnode.evaluation.label_sheets import Row, SheetError, read_table
from cemtrain.data.site.archive import Found
from cemtrain.data.site.matching import Matcher
from cemtrain.data.site.template import KEYS

PATHOLOGIES = ("normal", "benign", "malignant")
CORNERS = ("x0", "y0", "x1", "y1")
_ALIASES = {"SOPInstanceUID": "image_uid", "AccessionNumber": "accession", "Laterality": "side"}
_KNOWN = (*KEYS, *CORNERS, "reader", "pathology", "biopsied", "site", "fold")
_YES = ("yes", "y", "true", "1")
_NO = ("no", "n", "false", "0")


@dataclass
class Labels:
    """What the rows say of one view. A fact is a value and the row that first gave it."""

    facts: dict[tuple[Any, ...], tuple[Any, Row]] = field(default_factory=dict)

    def value(self, name: str) -> Any:
        """The value of a fact about the whole view, such as `site`, or None."""
        return self.facts.get((name,), (None,))[0]

    @property
    def lesions(self) -> dict[Box, str | None]:
        """The pathology of each box: its own, or else the view's."""
        found = [key[1] for key in self.facts if key[0] == "box"]
        return {
            box: self.facts.get(("lesion", box), (self.value("pathology"),))[0] for box in found
        }

    @property
    def pathology(self) -> Any:
        """The worst pathology stated for the view or its boxes, or None."""
        stated = filter(None, [self.value("pathology"), *self.lesions.values()])
        return max(stated, key=PATHOLOGIES.index, default=None)

    @property
    def readings(self) -> list[int]:
        """Each reader's BPE grade."""
        return [value for key, (value, _) in self.facts.items() if key[0] == "BPE"]

    def contradictions(self) -> Iterator[str]:
        """A sentence for each box whose pathology cannot be right."""
        overall, said_in = self.facts.get(("pathology",), (None, None))
        for box, own in self.lesions.items():
            row = self.facts["box", box][1]
            if own in (None, "normal"):
                yield f"{row.place}: a box needs the pathology benign or malignant"
            elif said_in and PATHOLOGIES.index(own) > PATHOLOGIES.index(overall):
                yield f"{row.place}: a {own} lesion, but row {said_in.number} says {overall}"


@dataclass(frozen=True)
class Sheet:
    """What a label sheet says, and what is wrong with it."""

    labels: dict[Found, Labels]  # without the views that a problem touches
    problems: list[str]
    ignored_columns: list[str]


def read_labels(path: Path, views: Sequence[Found], grades_from: int | None) -> Sheet:
    """Match the sheet's rows to `views`. `grades_from` is the number that stands for minimal."""
    rows = read_table(path, [], one_of=("image_uid", "patient_id", "accession"), aliases=_ALIASES)
    first_grade = _first_grade(rows, grades_from)
    matcher = Matcher(views)
    labels: dict[Found, Labels] = defaultdict(Labels)
    problems = []
    spoilt = set()
    for row in rows:
        matched: list[Found] = []
        try:
            matched = matcher.views_of(row)
            for key, value in _facts(row, matched, first_grade):
                for found in matched:
                    known, earlier = labels[found].facts.setdefault(key, (value, row))
                    if known != value:
                        raise SheetError(
                            f"{row.place}: its {key[0]} contradicts row {earlier.number}"
                        )
        except SheetError as error:
            problems.append(str(error))
            spoilt.update(matched)
    for found, each in labels.items():
        if contradictions := list(each.contradictions()):
            problems += contradictions
            spoilt.add(found)
    usable = {
        f: each
        for f, each in labels.items()
        if f not in spoilt and (each.pathology or each.readings)
    }
    ignored = [name for name in rows[0].other_columns(_KNOWN) if not name.startswith("bpe")]
    return Sheet(usable, problems, ignored)


def _facts(
    row: Row, views: Sequence[Found], first_grade: int
) -> Iterator[tuple[tuple[Any, ...], Any]]:
    box = _box(row, views)
    if box:
        yield ("box", box), True
    if row["pathology"]:
        yield ("lesion", box) if box else ("pathology",), row.choice("pathology", PATHOLOGIES)
    if row["biopsied"] and row.choice("biopsied", _YES + _NO) in _YES:
        yield ("biopsied",), True
    if row["site"]:
        yield ("site",), row["site"]
    if row["fold"]:
        yield ("fold",), row.integer("fold")
    for column in row.columns_starting_with("bpe"):
        numbers = [str(first_grade + step) for step in range(len(BPE_LEVELS))]
        options = [*BPE_LEVELS, *numbers]
        choice = row.one_of(_plain_number(row[column]), options, column)
        yield ("BPE", column, row["reader"].casefold()), options.index(choice) % len(BPE_LEVELS)


def _box(row: Row, views: Sequence[Found]) -> Box | None:
    if not any(row[corner] for corner in CORNERS):
        return None
    if len(views) > 1:
        raise SheetError(
            f"{row.place}: a box is on one image, but it fits {len(views)}; add image_uid"
        )
    x0, y0, x1, y1 = map(row.decimal, CORNERS)
    rows, columns = views[0].header.shape
    if not (0 <= x0 < x1 - 1 < columns and 0 <= y0 < y1 - 1 < rows):
        raise SheetError(
            f"{row.place}: a box goes from x0, y0 to x1, y1, within {columns} by {rows} pixels"
        )
    return x0, y0, x1, y1


def _first_grade(rows: Sequence[Row], stated: int | None) -> int:
    cells = [_plain_number(row[c]) for row in rows for c in row.columns_starting_with("bpe")]
    numbers = {int(cell) for cell in cells if re.fullmatch("[0-4]", cell)}
    if stated is not None or not numbers:
        return stated or 0
    if (0 in numbers) == (4 in numbers):
        raise SheetError(
            f"the BPE grades are numbers from {min(numbers)} to {max(numbers)}, so minimal may be "
            "0 or 1; say which with --grades-from"
        )
    return int(4 in numbers)


def _plain_number(text: str) -> str:
    return re.sub(r"^(\d)[.,]0+$", r"\1", text)
