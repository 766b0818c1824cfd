"""Each scanner's watched numbers over its exams."""

from collections.abc import Sequence

import numpy as np

from cemnode.evaluation import svg
from cemnode.evaluation.drift.alerts import Drift
from cemnode.evaluation.drift.series import WATCHED, Series
from cemnode.evaluation.drift.shifts import Scale, typical
from cemnode.evaluation.exams import Exam
from cemnode.evaluation.svg import Axes, Canvas

COLUMNS = 3
MOST_POINTS = 50
LEAST_PER_POINT = 5  # exams


def drift_plots(drift: Drift) -> dict[str, str]:
    """An SVG document for each scanner that has exams enough, as `drift-1` and so on."""
    return {
        f"drift-{number}": _scanner_plot(scanner, exams, drift.series[scanner])
        for number, (scanner, exams) in enumerate(drift.exams.items(), 1)
        if len(exams) >= 2 * LEAST_PER_POINT
    }


def _scanner_plot(scanner: str, exams: Sequence[Exam], series: Sequence[Series]) -> str:
    """A panel for each watched number, with a line where a shift began."""
    per_point = max(LEAST_PER_POINT, len(exams) // MOST_POINTS)
    caption = (
        f"{len(exams)} exams in their order, from {exams[0].day} to {exams[-1].day}; a dot stands "
        f"for about {per_point}. Orange lines show where a change began. Each model has a "
        "line of its own."
    )
    rows = -(-len(WATCHED) // COLUMNS)
    canvas = Canvas(scanner, caption, 290 * COLUMNS, 40 + 150 * rows)
    places = {exam.study_uid: (number + 0.5) / len(exams) for number, exam in enumerate(exams)}
    for number, watched in enumerate(WATCHED):
        row, column = divmod(number, COLUMNS)
        axes = Axes(canvas, 56 + 290 * column, 68 + 150 * row, 218, 96)
        canvas.text((axes.left, axes.top - 10), watched.title)
        own = [each for each in series if each.watched is watched]
        lines = [_points(each, places, per_point) for each in own]
        top = 1.0
        if any(lines) and watched.scale is Scale.POSITIVE:
            top = float(f"{1.25 * max(y for line in lines for _, y in line):.2g}")
        ticks = {share: watched.in_words(share * top) for share in (0, 0.5, 1)}
        axes.grid({0: "1", 1: str(len(exams))}, ticks)
        for each, line in zip(own, lines, strict=True):
            for shift in each.shifts:
                x = places[each.exams[shift.onset].study_uid]
                axes.line([(x, 0), (x, 1)], svg.ORANGE, stroke_width=2)
            axes.line([(x, y / top) for x, y in line], svg.BLUE)
            for x, y in line:
                canvas.dot(axes.at(x, y / top), svg.BLUE, 2)
    return str(canvas)


def _points(series: Series, places: dict[str, float], per_point: int) -> list[svg.Point]:
    """The typical value of each run of exams. Too few for one run would show single results."""
    count = len(series.values) // per_point
    runs = np.array_split(np.arange(len(series.values)), count) if count else []
    return [
        (
            places[series.exams[run[len(run) // 2]].study_uid],
            typical(series.values[run], series.watched.scale),
        )
        for run in runs
    ]
