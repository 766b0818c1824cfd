"""The plots of a report."""

from collections import Counter
from collections.abc import Mapping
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
_CAP = 0.012  # shows where an interval ends, even if it runs along the curve
_ROW = 24
_LONGEST_NAME = 34
_BOX = 230  # the width of a stage of the flow
_STEM = 20 + _BOX / 2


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
        if found["live"]["roc"] and found["is_other_model"]:
            both = f"{caption} Shadow: {tables.model_in_words(found['model'])}."
            curves = {"Live": found["live"], "Shadow": found["shadow"]}
            drawn[f"shadow-{name}"] = _roc("Shadow against live", both, curves, {})
    return {name: str(canvas) for name, canvas in drawn.items()}


def _flow(flow: Mapping[str, Any], caption: str) -> Canvas:
    """The stages run down the left, with what is left out between them on the right."""
    breasts = flow["breasts"]
    exams_out = {words: flow["left_out"][key] for key, words in tables.LEFT_OUT.items()}
    breasts_out = {"not imaged": breasts["not_imaged"], "not assessed": breasts["not_assessed"]}
    canvas = Canvas("Flow of exams", caption, 640, 440 + LINE_HEIGHT * len(exams_out))
    top = _box(canvas, (20, 44), "Exams kept", flow["exams"])
    top = _left_out(canvas, top, "Exams left out", exams_out)
    top = _box(canvas, (20, top), "Exams analysed", flow["analysed"], patients=flow["patients"])
    top = _left_out(canvas, top, "Breasts left out", breasts_out)
    top = _box(canvas, (20, top), "Breasts assessed", breasts["assessed"])
    for left, (key, title) in zip((20, 290), tables.CALLS.items(), strict=True):
        middle = left + _BOX / 2
        canvas.line([(_STEM, top), (_STEM, top + 18), (middle, top + 18), (middle, top + 36)])
        counts = {words.lower(): breasts[key][each] for each, words in tables.OUTCOMES.items()}
        _box(canvas, (left, top + 36), title, sum(counts.values()), **counts)
    return canvas


def _left_out(canvas: Canvas, top: float, title: str, counts: Mapping[str, int]) -> float:
    """Draw the stem from `top` with a box beside it, and return where it ends."""
    end = _box(canvas, (290, top + 8), title, sum(counts.values()), 338, **counts) + 8
    canvas.line([(_STEM, top), (_STEM, end)])
    canvas.line([(_STEM, (top + end) / 2), (290, (top + end) / 2)])
    return end


def _box(
    canvas: Canvas, corner: svg.Point, title: str, total: int, width: int = _BOX, /, **counts: int
) -> float:
    """Draw a total over further counts, and return the box's lower edge."""
    x, y = corner
    height = LINE_HEIGHT * (1 + len(counts)) + 12
    canvas.add("rect", x=x, y=y, width=width, height=height, fill="white", stroke=svg.INK)
    for number, (words, count) in enumerate([(title, total), *counts.items()], 1):
        weight = "bold" if number == 1 else "normal"
        line = y + LINE_HEIGHT * number + 2
        canvas.text((x + 8, line), words, font_weight=weight)
        canvas.text((x + width - 8, line), str(count), "end", font_weight=weight)
    return y + height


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
        note += " Each reader's ring is from the breasts that they read."
    canvas = Canvas(
        title, f"{note} {caption}", 460, 480 + LINE_HEIGHT * (len(curves) + len(placed))
    )
    axes = Axes(canvas, 56, 44, 384, 384)
    axes.grid(_FIFTHS, _FIFTHS)
    axes.name("1 - specificity", "Sensitivity")
    axes.line([(0, 0), (1, 1)], svg.GREY, stroke_dasharray="3 4")
    colours = cycle(svg.COLOURS)
    legend: list[tuple[str, str]] = []
    for (name, figures), colour in zip(curves.items(), colours, strict=False):
        dashes = "6 4" if legend else "none"  # so that an equal curve shows through
        axes.line(figures["roc"], colour, stroke_width=2, stroke_dasharray=dashes)
        _threshold(axes, figures["accuracy"], colour)
        legend.append((f"{name}: AUROC {in_words(figures['accuracy']['auroc'])}", colour))
    taken: Counter[svg.Point] = Counter()
    for (name, figures), colour in zip(placed.items(), colours, strict=False):
        x, y = place = _place(figures)
        canvas.ring(axes.at(x, y), colour, 4 + 3 * taken[place])
        taken[place] += 1
        legend.append((f"{_shortened(name)}: sensitivity {y:.2f}, specificity {1 - x:.2f}", colour))
    for number, (words, colour) in enumerate(legend):
        y = 486 + LINE_HEIGHT * number
        canvas.dot((16, y - 4), colour)
        canvas.text((28, y), words, font_size=12)
    return canvas


def _place(figures: Mapping[str, Any]) -> svg.Point:
    return 1 - figures["specificity"]["value"], figures["sensitivity"]["value"]


def _threshold(axes: Axes, figures: Mapping[str, Any], colour: str) -> None:
    x, y = _place(figures)
    across = [(1 - bound, y) for bound in figures["specificity"]["interval"]]
    up = [(x, bound) for bound in figures["sensitivity"]["interval"]]
    for ends, cap in ((across, (0, _CAP)), (up, (_CAP, 0))):
        axes.line(ends, colour)
        for end in np.array(ends):
            axes.line([end - cap, end + cap], colour)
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
