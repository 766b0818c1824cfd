"""The layout of the summary sheet and of each view's heat-map sheet."""

from collections.abc import Mapping
from dataclasses import replace

from PIL import Image

from cemnode.analysis.bpe import local_grade
from cemnode.analysis.results import NOTICE
from cemnode.analysis.view import ViewAnalysis
from cemnode.reports import wording
from cemnode.reports.render.drawing import (
    BLUE,
    GREY,
    RED,
    VIOLET,
    WHITE,
    YELLOW,
    legend,
    panel,
    paragraphs,
    scale_to_fit,
    stack,
    write,
)
from cemnode.reports.report import Report
from cemnode.reports.wording import Heading
from cemnode.study.position import PARTIAL_VIEW

SUMMARY_PANEL = (380, 580)
VIEW_PANEL = (460, 610)
WITHDRAWAL_SHEET = (900, 600)
HANGING = ("R CC", "L CC", "R MLO", "L MLO")
MAX_EXTRA_VIEWS = 8  # on the summary sheet
MAX_NOTE_LENGTH = 900
_WARNINGS = (Heading.NOT_ASSESSED, Heading.MISSING_VIEWS, Heading.LOSSY, Heading.REPLACES)
_SMALL_PRINT = (
    Heading.DETECTION_LIMITS,
    Heading.BPE_LIMITS,
    Heading.SCORE_MEANING,
    Heading.ALGORITHM,
)


def summary_sheet(report: Report) -> Image.Image:
    """The standard views back to back, and below them any repeats and extra views."""
    width = SUMMARY_PANEL[0] * len(HANGING)
    remaining = list(report.views)
    scale = scale_to_fit(report.views, SUMMARY_PANEL) if report.views else 0

    def cell(view: ViewAnalysis) -> Image.Image:
        caption = f"{view.result.label}: score {view.result.score:.2f}, BPE {view.result.bpe.level}"
        title = paragraphs([(caption, 17, WHITE)], SUMMARY_PANEL[0])
        return stack([title, panel(view, SUMMARY_PANEL, scale)])

    cells = []
    for name in HANGING:
        if view := next((v for v in remaining if str(v.view.position) == name), None):
            remaining = [other for other in remaining if other is not view]
            cells.append(cell(view))
        else:
            cells.append(Image.new("RGB", SUMMARY_PANEL))
            state = _why_absent(report, name)
            write(cells[-1], (70, SUMMARY_PANEL[1] // 2), f"{name} {state}", 22, YELLOW)
    remaining.sort(key=lambda view: -view.result.score)
    cells += map(cell, sorted(remaining[:MAX_EXTRA_VIEWS], key=lambda view: view.result.label))
    rows = [stack(cells[n : n + 4], across=True) for n in range(0, len(cells), 4)]
    result = report.result
    headline = wording.shortened(wording.headline(result), MAX_NOTE_LENGTH)
    title = paragraphs([(headline, 21, WHITE), (wording.bpe_summary(result), 18, WHITE)], width)
    sheet = stack([_banner(report, width), title, *rows, _footer(report, width)])
    hidden = ", ".join(view.result.label for view in remaining[MAX_EXTRA_VIEWS:])
    return with_note(sheet, f"Analysed, and not shown here: {hidden}") if hidden else sheet


def _why_absent(report: Report, name: str) -> str:
    """What stands in the place of the standard view `name`."""
    if name not in report.result.missing_views:
        return "NOT ASSESSED"
    images = [*report.sources.values(), *(view.view.recombined for view in report.views)]
    tiles = [image.position for image in images if image.position.modifiers == (PARTIAL_VIEW,)]
    is_tiled = any(str(replace(tile, modifiers=())) == name for tile in tiles)
    return "ONLY IN PARTS" if is_tiled else "NOT RECEIVED"


def with_note(sheet: Image.Image, note: str) -> Image.Image:
    """A copy of `sheet` with a note below it."""
    block = wording.shortened(note, MAX_NOTE_LENGTH), 15, YELLOW
    return stack([sheet, paragraphs([block], sheet.width)])


def view_sheet(report: Report, view: ViewAnalysis) -> Image.Image:
    """The lesion heat map beside the BPE map. Both scales are fixed."""
    result = view.result
    width = VIEW_PANEL[0]
    scale = scale_to_fit([view], VIEW_PANEL)
    lesions = [
        paragraphs([(f"{result.label}: suspicion score {result.score:.2f}", 19, WHITE)], width),
        panel(view, VIEW_PANEL, scale, [(view.benign_heat, BLUE), (view.malignant_heat, RED)]),
        legend([("suspicion of malignancy, 0 to 1", RED), ("looks benign, 0 to 1", BLUE)], width),
    ]
    bpe = [
        paragraphs([(f"{result.label}: BPE {result.bpe.level}", 19, WHITE)], width),
        panel(
            view,
            VIEW_PANEL,
            scale,
            [(local_grade(view.bpe_maps, view.bpe), VIOLET)],
            with_marks=False,
        ),
        legend([("BPE activation, minimal to marked", VIOLET)], width),
    ]
    body = stack([stack(lesions), stack(bpe)], across=True)
    return stack([_banner(report, body.width), body, _footer(report, body.width)])


def withdrawal_sheet(said: Mapping[Heading, str]) -> Image.Image:
    """A sheet whose one word can be read even on a viewer's thumbnail."""
    sheet = Image.new("RGB", WITHDRAWAL_SHEET)
    write(sheet, (40, 110), wording.WITHDRAWN, 125, YELLOW)
    blocks = [(said[Heading.RESULT], 28, WHITE), (said[Heading.REPLACES], 28, WHITE)]
    blocks.append((said[Heading.NOTICE], 22, YELLOW))
    sheet.paste(paragraphs(blocks, sheet.width, margin=46), (0, 270))
    return sheet


def _banner(report: Report, width: int) -> Image.Image:
    return paragraphs([(f"{NOTICE} cemnode result, version {report.version}.", 18, YELLOW)], width)


def _footer(report: Report, width: int) -> Image.Image:
    said = wording.statements(report)
    gaps = [heading.before(said[heading]) for heading in _WARNINGS if heading in said]
    blocks = [(wording.shortened(gap, MAX_NOTE_LENGTH), 15, YELLOW) for gap in gaps]
    small_print = " ".join(said[heading] for heading in _SMALL_PRINT if heading in said)
    return paragraphs([*blocks, (small_print, 14, GREY)], width)
