"""The plots of a report."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np

from cemnode.analysis.results import BPE_LEVELS
from cemnode.evaluation import svg
from cemnode.evaluation.figures import tables
from cemnode.evaluation.figures.report import Report
from cemnode.evaluation.intervals import Estimate, in_words
from cemnode.evaluation.svg import LINE_HEIGHT, Axes, Canvas

_FIFTHS = {step / 5: f"{step / 5:g}" for step in range(6)}
_ROW = 24
_LONGEST_NAME = 34


def plots(report: Report) -> dict[str, str]:
    """The SVG documents that have something to show, by the names that `Section`s use."""
    detector = report["models"]["detector"]
    scope = f"{tables.scope_in_words(report)}."
    caption = f"{scope} Detector: {tables.model_in_words(detector)}." if detector else scope
    drawn = {"flow": _flow(report["flow"], caption)}
    if report["roc"]:
        readers = {name: figures["reader"] for name, figures in report["readers"].items()}
        drawn["roc"] = _roc("ROC curve, by breast", caption, {"Node": report}, readers)
    if (consensus := report["bpe"]["consensus"])["breasts"]:
        classifier = tables.model_in_words(report["models"]["bpe"])
        drawn["bpe"] = _grades(consensus, f"{scope} Classifier: {classifier}.")
    for grouping, words in tables.GROUPINGS.items():
        groups = report["subgroups"][grouping]
        if any(any(figures["confusion"].values()) for figures in groups.values()):
            drawn[f"by-{grouping}"] = _forest(f"By {words}", caption, groups)
    for name, shadow in report["shadows"].items():
        found = shadow["detection"]
        if found["live"]["roc"] and found["model"]["id"] != detector["id"]:
            both = f"{caption} Shadow: {tables.model_in_words(found['model'])}."
            curves = {"Live": found["live"], "Shadow": found["shadow"]}
            drawn[f"shadow-{name}"] = _roc("Shadow against live", both, curves, {})
    return {name: str(canvas) for name, canvas in drawn.items()}


def _flow(flow: Mapping[str, Any], caption: str) -> Canvas:
    canvas = Canvas("Flow of exams", caption, 600, 520)
    breasts = flow["breasts"]
    canvas.line([(160, 60), (160, 375), (440, 375), (440, 400)])
    canvas.line([(160, 375), (160, 400)])
    for y in (130, 272):
        canvas.line([(160, y), (290, y)])
    _box(canvas, (40, 44), [f"{flow['exams']} exams kept"])
    left_out = [f"{flow['left_out'][key]}: {words}" for key, words in tables.LEFT_OUT.items()]
    _box(canvas, (290, 72), [f"{sum(flow['left_out'].values())} left out", *left_out], 298)
    _box(canvas, (40, 196), [f"{flow['analysed']} exams analysed", f"{flow['patients']} patients"])
    lost = {"not imaged": breasts["not_imaged"], "not assessed": breasts["not_assessed"]}
    reasons = [f"{count}: {words}" for words, count in lost.items()]
    _box(canvas, (290, 242), [f"{sum(lost.values())} breasts left out", *reasons], 298)
    _box(canvas, (40, 320), [f"{breasts['assessed']} breasts assessed"])
    for left, key, title in ((40, "marked", "marked"), (320, "unmarked", "not marked")):
        counts = breasts[key]
        lines = [f"{counts[each]}: {words.lower()}" for each, words in tables.OUTCOMES.items()]
        _box(canvas, (left, 400), [f"{sum(counts.values())} {title}", *lines])
    return canvas


def _box(canvas: Canvas, corner: svg.Point, lines: Sequence[str], width: int = 240) -> None:
    x, y = corner
    height = LINE_HEIGHT * len(lines) + 12
    canvas.add("rect", x=x, y=y, width=width, height=height, fill="white", stroke=svg.INK)
    for number, line in enumerate(lines, 1):
        weight = "bold" if number == 1 else "normal"
        canvas.text((x + 8, y + LINE_HEIGHT * number + 2), line, font_weight=weight)


def _roc(
    title: str,
    caption: str,
    curves: Mapping[str, Mapping[str, Any]],
    readers: Mapping[str, Mapping[str, Estimate]],
) -> Canvas:
    """Each curve with its threshold's point, and a point for each reader who has one."""
    placed = {
        name: figures
        for name, figures in readers.items()
        if figures["sensitivity"]["total"] and figures["specificity"]["total"]
    }
    note = "A dot on a curve is its threshold, with 95% intervals."
    if placed:
        note += " Each reader's dot is from the breasts that they read."
    canvas = Canvas(
        title, f"{note} {caption}", 460, 480 + LINE_HEIGHT * (len(curves) + len(placed))
    )
    axes = Axes(canvas, 56, 44, 384, 384)
    axes.grid(_FIFTHS, _FIFTHS)
    axes.name("1 - specificity", "Sensitivity")
    axes.line([(0, 0), (1, 1)], svg.GREY, stroke_dasharray="3 4")
    colours = cycle(svg.COLOURS)
    legend = []
    for (name, figures), colour in zip(curves.items(), colours, strict=False):
        axes.line(figures["roc"], colour, stroke_width=2)
        _operating_point(axes, figures["accuracy"], colour, with_intervals=True)
        legend.append((f"{name}: AUROC {in_words(figures['accuracy']['auroc'])}", colour))
    for (name, figures), colour in zip(placed.items(), colours, strict=False):
        _operating_point(axes, figures, colour, with_intervals=False)
        legend.append((_shortened(name), colour))
    for number, (words, colour) in enumerate(legend):
        y = 486 + LINE_HEIGHT * number
        canvas.dot((60, y - 4), colour)
        canvas.text((72, y), words)
    return canvas


def _operating_point(
    axes: Axes, figures: Mapping[str, Any], colour: str, with_intervals: bool
) -> None:
    x = 1 - figures["specificity"]["value"]
    y = figures["sensitivity"]["value"]
    if with_intervals:
        axes.line([(1 - bound, y) for bound in figures["specificity"]["interval"]], colour)
        axes.line([(x, bound) for bound in figures["sensitivity"]["interval"]], colour)
    axes.canvas.dot(axes.at(x, y), colour, 5)


def _grades(figures: Mapping[str, Any], caption: str) -> Canvas:
    note = f"Breasts. Quadratic kappa {in_words(figures['kappa'], 2)}."
    canvas = Canvas("BPE: the node against the readers", f"{note} {caption}", 420, 390)
    axes = Axes(canvas, 100, 44, 296, 296)
    counts = np.array(figures["confusion"])
    side = axes.width / len(BPE_LEVELS)
    for (row, column), count in np.ndenumerate(counts):
        x = axes.left + column * side
        y = axes.top + row * side
        shade = 0.04 + 0.6 * count / max(1, counts[row].sum())
        canvas.add("rect", x=x, y=y, width=side - 2, height=side - 2, fill=svg.BLUE, opacity=shade)
        canvas.text((x + side / 2, y + side / 2 + 4), str(count), "middle")
    for number, level in enumerate(BPE_LEVELS):
        middle = (number + 0.5) * side
        canvas.text((axes.left + middle, axes.top + axes.height + 14), level, "middle")
        canvas.text((axes.left - 6, axes.top + middle + 4), level, "end")
    axes.name("The node's grade", "The readers' consensus", margin=78)
    return canvas


def _forest(title: str, caption: str, groups: Mapping[str, Any]) -> Canvas:
    height = _ROW * len(groups)
    canvas = Canvas(title, f"With 95% intervals and counts. {caption}", 820, height + 92)
    for number, name in enumerate(groups):
        canvas.text((12, 64 + _ROW * (number + 0.5) + 4), _shortened(name))
    for left, key in ((270, "sensitivity"), (545, "specificity")):
        axes = Axes(canvas, left, 64, 170, height)
        axes.grid(_FIFTHS, {})
        canvas.text((left + axes.width / 2, 54), tables.ACCURACY[key], "middle")
        for number, figures in enumerate(groups.values()):
            figure = figures["accuracy"][key]
            y = 1 - (number + 0.5) / len(groups)
            if figure["total"]:
                axes.line([(bound, y) for bound in figure["interval"]], svg.BLUE, stroke_width=2)
                canvas.dot(axes.at(figure["value"], y), svg.BLUE)
            beside = left + axes.width + 10, axes.at(1, y)[1] + 4
            canvas.text(beside, f"{figure['count']} of {figure['total']}", font_size=11)
    return canvas


def _shortened(name: str) -> str:
    """The end stays, as scanners of one model differ only there."""
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}"
