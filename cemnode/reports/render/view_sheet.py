"""The sheet of one view: its lesion heat map, its BPE map, and a close-up of each lesion."""

from collections.abc import Iterator

from cemnode.analysis.bpe import enhancement_map
from cemnode.analysis.view import ViewAnalysis
from cemnode.reports import wording
from cemnode.reports.render.close_ups import SIDE, frames_around_marks
from cemnode.reports.render.drawing import BLUE, RED, VIOLET, WHITE, YELLOW, legend, paragraphs
from cemnode.reports.render.layout import Block, column, row
from cemnode.reports.render.panels import Panel, close_up, scale_to_fit
from cemnode.reports.render.sheets import framed
from cemnode.reports.report import Report

BREAST = (300, 480)  # the most room that it takes
LEAST_WIDTH = 276  # of a panel, for its legends
CLOSE_UPS_PER_COLUMN = 2
LEGENDS = {
    RED: "suspicion of malignancy, 0 to 1",
    BLUE: "other enhancement; may be cancer",
    VIOLET: "enhancement that raised the grade",
}


def view_sheet(report: Report, view: ViewAnalysis) -> Block:
    """The two maps side by side, and the close-ups in columns to their right."""
    result = view.result
    panel = Panel(view, scale_to_fit([view], BREAST))
    lesion_heats = [(view.benign_heat, BLUE), (view.malignant_heat, RED)]
    enhancement = enhancement_map(view.image.maps.bpe, result.bpe, view.image.maps.picture)
    bpe_heats = [(enhancement, VIOLET)]
    columns = []
    height = 0
    for title, lesions, heats in (
        (f"suspicion score {result.score:.2f}", report.lesions_on(result), lesion_heats),
        (f"BPE {result.bpe.level}", [], bpe_heats),
    ):
        picture = panel.drawn((LEAST_WIDTH, height), lesions, heats)
        height = picture.height
        caption = paragraphs([(f"{result.label}: {title}", 18, WHITE)], picture.width)
        legends = [legend(LEGENDS[colour], colour, LEAST_WIDTH) for _, colour in reversed(heats)]
        columns.append((caption, column([picture, *legends])))
    captions, maps = zip(*columns, strict=True)
    pairs = list(_close_ups(report, view))
    step = CLOSE_UPS_PER_COLUMN
    close_ups = [column(pairs[start : start + step]) for start in range(0, len(pairs), step)]
    return framed(report, row([column([row(captions), row(maps)]), *close_ups]))


def _close_ups(report: Report, view: ViewAnalysis) -> Iterator[Block]:
    """For each lesion, REC with the outline, and beside it the bare LE image if one came."""
    result = view.result
    uids = {"REC": result.recombined_uid, "LE": result.low_energy_uid}
    frames = frames_around_marks(view)
    for index, (shown, frame) in enumerate(zip(report.lesions_on(result), frames, strict=True)):
        tiles = []
        for role, uid in uids.items():
            if uid is None:
                continue
            caption = paragraphs([(f"{wording.name_and_size(shown)}: {role}", 17, YELLOW)], SIDE)
            if pictures := report.close_ups.get(uid):
                tile = Block.of(close_up(pictures[index], frame, shown, is_outlined=role == "REC"))
            else:
                tile = paragraphs([("cannot be shown", 18, YELLOW)], SIDE).padded(top=SIDE // 2)
            tiles.append(column([caption, tile]))
        yield row(tiles)
