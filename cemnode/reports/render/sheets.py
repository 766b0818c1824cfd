"""What all sheets share: the notice above, the warnings and small print below, and the margins."""

from collections.abc import Mapping

from cemnode.analysis.results import NOTICE
from cemnode.reports import wording
from cemnode.reports.render.drawing import GREY, WHITE, YELLOW, paragraphs
from cemnode.reports.render.layout import Block, column
from cemnode.reports.report import Report
from cemnode.reports.wording import Heading

MAX_NOTE_LENGTH = 900
WITHDRAWAL_WIDTH = 900
# Viewers write their own text and controls over these shares of a small window's height.
TOP_MARGIN = 0.145
BOTTOM_MARGIN = 0.09
_WARNINGS = (Heading.NOT_ASSESSED, Heading.MISSING_VIEWS, Heading.LOSSY)
_SMALL_PRINT = (
    Heading.DETECTION_LIMITS,
    Heading.BPE_LIMITS,
    Heading.SCORE_MEANING,
    Heading.ALGORITHM,
)


def framed(report: Report, body: Block) -> Block:
    """`body` under the notice, and over the warnings and the small print."""
    said = wording.statements(report)
    version = said.get(Heading.REPLACES, f"Version {report.version}.")
    banner = f"{NOTICE} cemnode result. {version}", 16, YELLOW
    warnings = [heading.before(said[heading]) for heading in _WARNINGS if heading in said]
    footer = [(wording.shortened(each, MAX_NOTE_LENGTH), 15, YELLOW) for each in warnings]
    footer.append((" ".join(said[each] for each in _SMALL_PRINT if each in said), 13, GREY))
    return column([paragraphs([banner], body.width), body, paragraphs(footer, body.width)])


def withdrawal_sheet(said: Mapping[Heading, str]) -> Block:
    """A sheet whose one word can be read even on a viewer's thumbnail."""
    texts = [
        (wording.WITHDRAWN, 125, YELLOW),
        (said[Heading.RESULT], 28, WHITE),
        (said[Heading.REPLACES], 28, WHITE),
        (said[Heading.NOTICE], 22, YELLOW),
    ]
    return paragraphs(texts, WITHDRAWAL_WIDTH, margin=40)


def with_note(sheet: Block, note: str) -> Block:
    """`sheet` with a note below it."""
    text = wording.shortened(note, MAX_NOTE_LENGTH), 15, YELLOW
    return column([sheet, paragraphs([text], sheet.width)])


def with_margins(sheet: Block) -> Block:
    """`sheet` between the blank bands that a viewer may write over."""
    height = sheet.height / (1 - TOP_MARGIN - BOTTOM_MARGIN)
    return sheet.padded(top=round(TOP_MARGIN * height), bottom=round(BOTTOM_MARGIN * height))
