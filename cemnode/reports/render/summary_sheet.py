"""The first sheet: the result in words, and all views with their lesions."""

import math
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

from cemnode.analysis.results import StudyResult
from cemnode.analysis.view import ViewAnalysis
from cemnode.reports import wording
from cemnode.reports.render.drawing import WHITE, YELLOW, Paragraph, paragraphs
from cemnode.reports.render.layout import Block, column, row
from cemnode.reports.render.panels import GUTTER, Panel, scale_to_fit
from cemnode.reports.render.sheets import MAX_NOTE_LENGTH, framed, with_note
from cemnode.reports.report import Report
from cemnode.study.position import PARTIAL_VIEW

BREAST = (270, 450)  # the most room that one takes
ALL_ROWS = 560  # the height that the breasts of several rows share
HANGING = ("R CC", "L CC", "R MLO", "L MLO")
MAX_IN_ONE_ROW = 5
MAX_EXTRA_VIEWS = 8
MAX_LESIONS = 6  # that are described in words


class _Gap(NamedTuple):
    """A view that has words in the place of its picture."""

    label: str
    why: str


def summary_sheet(report: Report) -> Block:
    """The standard views hang back to back, and after them all other views.

    With more rows the breasts get smaller, since a taller sheet would shrink its text on a screen.
    """
    hung, hidden = _hanging(report)
    per_row = len(hung) if len(hung) <= MAX_IN_ONE_ROW else len(HANGING)
    starts = range(0, len(hung), per_row)
    width, height = BREAST
    scale = 0.0
    if report.views:
        height = min(height, ALL_ROWS // math.ceil(len(report.views) / per_row))
        scale = scale_to_fit(report.views, (width, height))
        height = max(int(scale * view.extent_mm[0]) for view in report.views)
    if len(starts) > 1:
        width += GUTTER  # keeps the columns in line
    rows: list[Block] = []
    for start in starts:
        cells = [_cell(report, each, scale, (width, height)) for each in hung[start:][:per_row]]
        rows += map(row, zip(*cells, strict=True))
    views = column(rows)
    sheet = framed(report, column([paragraphs(_words(report.result), views.width), views]))
    return with_note(sheet, f"Not shown here: {', '.join(hidden)}") if hidden else sheet


def _words(result: StudyResult) -> list[Paragraph]:
    """Each breast with its lesions, and then the study."""
    words = []
    for side, line in wording.breast_lines(result).items():
        words.append((wording.shortened(line, MAX_NOTE_LENGTH), 19, WHITE))
        own = [lesion for lesion in result.lesions[:MAX_LESIONS] if lesion.laterality == side]
        words += [(wording.lesion_summary(lesion), 18, YELLOW) for lesion in own]
    if len(result.lesions) > MAX_LESIONS:
        words.append(("The Structured Report describes the other lesions.", 18, YELLOW))
    return [*words, (f"{wording.exam_score(result)} {wording.bpe_summary(result)}", 19, WHITE)]


def _hanging(report: Report) -> tuple[list[ViewAnalysis | _Gap], list[str]]:
    """What hangs on the sheet, in order, and the labels of the views for which there is no room."""
    by_position: dict[str, list[ViewAnalysis | _Gap]] = {name: [] for name in HANGING}
    for view in report.views:
        by_position.setdefault(str(view.view.position), []).append(view)
    for gap in report.result.not_assessed:
        position = str(report.sources[gap.uid].position)
        by_position.setdefault(position, []).append(_Gap(gap.label, "NOT ASSESSED"))
    for name in HANGING:
        by_position[name] = by_position[name] or [_Gap(name, _why_absent(report, name))]
    # The first exposure of every position, then the second, and so on.
    everything = [each for turn in zip_longest(*by_position.values()) for each in turn if each]
    standard, others = everything[: len(HANGING)], everything[len(HANGING) :]
    scores = {view.result.label: view.result.score for view in report.views}
    ranked = sorted(map(_label, others), key=lambda label: -scores.get(label, -1))
    hidden = ranked[MAX_EXTRA_VIEWS:]
    return [*standard, *(each for each in others if _label(each) not in hidden)], hidden


def _label(view: ViewAnalysis | _Gap) -> str:
    return view.label if isinstance(view, _Gap) else view.result.label


def _cell(
    report: Report, view: ViewAnalysis | _Gap, scale: float, size: tuple[int, int]
) -> tuple[Block, Block]:
    """A view's caption and picture."""
    if isinstance(view, _Gap):
        picture = paragraphs([(view.why, 26, YELLOW)], size[0]).padded(top=15, bottom=15)
        return paragraphs([(view.label, 16, WHITE)], picture.width), picture
    result = view.result
    caption = f"{result.label}: score {result.score:.2f}, BPE {result.bpe.level}", 16, WHITE
    picture = Panel(view, scale).drawn(size, report.lesions_on(result))
    return paragraphs([caption], picture.width, at_right=result.laterality == "R"), picture


def _why_absent(report: Report, name: str) -> str:
    """What stands in the place of the standard view `name`."""
    if name not in report.result.missing_views:
        return "NOT ASSESSED"
    positions = [image.position for image in report.sources.values()]
    tiles = [position for position in positions if position.modifiers == (PARTIAL_VIEW,)]
    is_tiled = any(str(replace(tile, modifiers=())) == name for tile in tiles)
    return "ONLY IN PARTS" if is_tiled else "NOT RECEIVED"
