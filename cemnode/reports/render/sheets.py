"""The layout of the summary sheet and of each view's sheet."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from PIL import Image

from cemnode.analysis.bpe import enhancement_map
from cemnode.analysis.results import NOTICE
from cemnode.analysis.view import ViewAnalysis
from cemnode.reports import wording
from cemnode.reports.render import close_ups
from cemnode.reports.render.drawing import (
    BLUE,
    GREY,
    RED,
    VIOLET,
    WHITE,
    YELLOW,
    legend,
    paragraphs,
    stack,
    write,
)
from cemnode.reports.render.panels import add_scale_bar, close_up, panel, scale_to_fit
from cemnode.reports.report import Report
from cemnode.reports.wording import Heading
from cemnode.study.position import PARTIAL_VIEW

SUMMARY_PANEL = (340, 450)
VIEW_PANEL = (370, 480)
WITHDRAWAL_SHEET = (900, 480)
HANGING = ("R CC", "L CC", "R MLO", "L MLO")
MAX_IN_ONE_ROW = 6  # screens are wide, so a second row costs more
MAX_EXTRA_VIEWS = 8  # on the summary sheet
MAX_LESIONS = 6  # that the summary sheet describes
CLOSE_UPS_PER_COLUMN = 2
MAX_NOTE_LENGTH = 900
# Viewers write their own text and controls over these shares of a small window's height.
TOP_MARGIN = 0.145
BOTTOM_MARGIN = 0.09
SCALES = {
    RED: "suspicion of malignancy, 0 to 1",
    BLUE: "other enhancement; may be cancer",
    VIOLET: "enhancement that raised the grade",
}
_WARNINGS = (Heading.NOT_ASSESSED, Heading.MISSING_VIEWS, Heading.LOSSY, Heading.REPLACES)
_SMALL_PRINT = (
    Heading.DETECTION_LIMITS,
    Heading.BPE_LIMITS,
    Heading.SCORE_MEANING,
    Heading.ALGORITHM,
)


class _Cell(NamedTuple):
    """A view on the summary sheet."""

    caption: Image.Image
    picture: Image.Image


def summary_sheet(report: Report) -> Image.Image:
    """The result in words, the standard views back to back, and after them all other views."""
    result = report.result
    cells, hidden = _cells(report)
    rows = []
    per_row = len(cells) if len(cells) <= MAX_IN_ONE_ROW else len(HANGING)
    for start in range(0, len(cells), per_row):
        captions, pictures = zip(*cells[start : start + per_row], strict=True)
        rows += [stack(captions, across=True), stack(pictures, across=True)]
    width = rows[0].width
    lesions = [wording.lesion_summary(lesion) for lesion in result.lesions]
    if len(lesions) > MAX_LESIONS:
        lesions[MAX_LESIONS:] = ["The Structured Report describes the other lesions."]
    blocks = [
        (wording.shortened(wording.headline(result), MAX_NOTE_LENGTH), 19, WHITE),
        *((lesion, 18, YELLOW) for lesion in lesions),
        (wording.bpe_summary(result), 18, WHITE),
    ]
    sheet = stack(
        [_banner(report, width), paragraphs(blocks, width), *rows, _footer(report, width)]
    )
    return with_note(sheet, f"Not shown here: {', '.join(hidden)}") if hidden else sheet


def _cells(report: Report) -> tuple[list[_Cell], list[str]]:
    """The cells in their order, and the labels of the views for which there is no room."""
    width, _ = SUMMARY_PANEL
    scale = scale_to_fit(report.views, SUMMARY_PANEL) if report.views else 0

    def analysed(view: ViewAnalysis) -> _Cell:
        result = view.result
        caption = f"{result.label}: score {result.score:.2f}, BPE {result.bpe.level}"
        picture = panel(view, SUMMARY_PANEL, scale, report.marks_on(result))
        return _Cell(paragraphs([(caption, 17, WHITE)], width), picture)

    def absent(label: str, why: str) -> _Cell:
        picture = Image.new("RGB", (width, 80))
        write(picture, (10, 20), why, 26, YELLOW)
        return _Cell(paragraphs([(label, 17, WHITE)], width), picture)

    views = {view.result.label: view for view in report.views}
    gaps = {gap.label: report.sources[gap.uid].position for gap in report.result.not_assessed}
    cells = []
    for name in HANGING:
        if label := next((k for k, v in views.items() if str(v.view.position) == name), None):
            cells.append(analysed(views.pop(label)))
        elif label := next((k for k, position in gaps.items() if str(position) == name), None):
            del gaps[label]
            cells.append(absent(label, "NOT ASSESSED"))
        else:
            cells.append(absent(name, _why_absent(report, name)))
    others = [*sorted(views, key=lambda label: -views[label].result.score), *gaps]
    for label in sorted(others[:MAX_EXTRA_VIEWS]):
        cells.append(analysed(views[label]) if label in views else absent(label, "NOT ASSESSED"))
    return cells, others[MAX_EXTRA_VIEWS:]


def _why_absent(report: Report, name: str) -> str:
    """What stands in the place of the standard view `name`."""
    if name not in report.result.missing_views:
        return "NOT ASSESSED"
    images = [*report.sources.values(), *(view.view.recombined for view in report.views)]
    tiles = [image.position for image in images if image.position.modifiers == (PARTIAL_VIEW,)]
    is_tiled = any(str(replace(tile, modifiers=())) == name for tile in tiles)
    return "ONLY IN PARTS" if is_tiled else "NOT RECEIVED"


def view_sheet(report: Report, view: ViewAnalysis) -> Image.Image:
    """The lesion heat map, the BPE map, and a close-up of each mark."""
    result = view.result
    width, _ = VIEW_PANEL
    scale = scale_to_fit([view], VIEW_PANEL)
    lesion_heats = [(view.benign_heat, BLUE), (view.malignant_heat, RED)]
    bpe_heat = enhancement_map(view.bpe_maps, view.bpe, view.picture)
    columns = [
        [
            paragraphs([(f"{result.label}: suspicion score {result.score:.2f}", 18, WHITE)], width),
            panel(view, VIEW_PANEL, scale, report.marks_on(result), lesion_heats),
            legend([(SCALES[RED], RED), (SCALES[BLUE], BLUE)], width),
        ],
        [
            paragraphs([(f"{result.label}: BPE {result.bpe.level}", 18, WHITE)], width),
            panel(view, VIEW_PANEL, scale, heats=[(bpe_heat, VIOLET)]),
            legend([(SCALES[VIOLET], VIOLET)], width),
        ],
    ]
    pairs = list(_close_ups(report, view))
    step = CLOSE_UPS_PER_COLUMN
    columns += [pairs[start : start + step] for start in range(0, len(pairs), step)]
    body = stack([stack(column) for column in columns], across=True)
    return stack([_banner(report, body.width), body, _footer(report, body.width)])


def _close_ups(report: Report, view: ViewAnalysis) -> Iterator[Image.Image]:
    """For each mark, REC with the outline, and beside it the bare LE image if one came."""
    result = view.result
    spacing_mm = view.view.recombined.spacing_mm
    uids = {"REC": result.recombined_uid, "LE": result.low_energy_uid}
    frames = close_ups.frames_around_marks(view)
    for index, (mark, frame) in enumerate(zip(report.marks_on(result), frames, strict=True)):
        tiles = []
        for role, uid in uids.items():
            if uid is None:
                continue
            tile = Image.new("RGB", (close_ups.SIDE, close_ups.SIDE))
            if pictures := report.close_ups.get(uid):
                picture = close_up(pictures[index], frame, mark, uid == result.recombined_uid)
                if spacing_mm:
                    add_scale_bar(picture, frame.extent_mm(spacing_mm)[1])
                tile.paste(picture)
            else:
                write(tile, (10, close_ups.SIDE // 2), "cannot be shown", 18, YELLOW)
            caption = [(f"{wording.mark_name(mark)}: {role}", 17, YELLOW)]
            tiles.append(stack([paragraphs(caption, close_ups.SIDE), tile]))
        yield stack(tiles, across=True)


def withdrawal_sheet(said: Mapping[Heading, str]) -> Image.Image:
    """A sheet whose one word can be read even on a viewer's thumbnail."""
    sheet = Image.new("RGB", WITHDRAWAL_SHEET)
    write(sheet, (40, 30), wording.WITHDRAWN, 125, YELLOW)
    blocks = [(said[Heading.RESULT], 28, WHITE), (said[Heading.REPLACES], 28, WHITE)]
    blocks.append((said[Heading.NOTICE], 22, YELLOW))
    sheet.paste(paragraphs(blocks, sheet.width, margin=46), (0, 190))
    return sheet


def with_note(sheet: Image.Image, note: str) -> Image.Image:
    """A copy of `sheet` with a note below it."""
    block = wording.shortened(note, MAX_NOTE_LENGTH), 15, YELLOW
    return stack([sheet, paragraphs([block], sheet.width)])


def with_margins(sheet: Image.Image) -> Image.Image:
    """A copy of `sheet` between the blank bands that a viewer may write over."""
    height = round(sheet.height / (1 - TOP_MARGIN - BOTTOM_MARGIN))
    top = round(TOP_MARGIN * height)
    return sheet.crop((0, -top, sheet.width, height - top))


def _banner(report: Report, width: int) -> Image.Image:
    return paragraphs([(f"{NOTICE} cemnode result, version {report.version}.", 17, YELLOW)], width)


def _footer(report: Report, width: int) -> Image.Image:
    said = wording.statements(report)
    gaps = [heading.before(said[heading]) for heading in _WARNINGS if heading in said]
    blocks = [(wording.shortened(gap, MAX_NOTE_LENGTH), 15, YELLOW) for gap in gaps]
    small_print = " ".join(said[heading] for heading in _SMALL_PRINT if heading in said)
    return paragraphs([*blocks, (small_print, 14, GREY)], width)
