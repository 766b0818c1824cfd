"""A BPE classifier's pictures: figures 2, 4 and 5 of Ripaud et al."""

from collections.abc import Callable, Iterator, Sequence

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cemnode.analysis import bpe
from cemnode.analysis.bundle import Bundle
from cemnode.analysis.manifest import BpeManifest
from cemnode.analysis.results import BPE_LEVELS
from cemnode.evaluation.agreement import GRADES, Counts
from cemtrain.data.dataset import Case, CaseSet
from cemtrain.data.lesions import lesion_boxes
from cemtrain.data.pictures import read_channels
from cemtrain.evaluate.predictions import Grading
from cemtrain.evaluate.sections import LESION_COLOUR, Section, draw_boxes

MISGRADED_SHOWN = 3
ROW_INCHES = 3.3

Classifier = Callable[[Case], Bundle[BpeManifest]]  # the bundle that graded a case


def confusion_figure(matrices: Sequence[Counts]) -> Figure:
    """Each true grade's images in percent. Several matrices give their mean and its spread."""
    totals = np.sum(matrices[0], axis=1)
    percents = 100 * np.array(matrices) / totals.clip(min=1)[:, None]
    figure = Figure((6.5, 4.8), layout="constrained")
    axes = figure.subplots()
    axes.imshow(percents.mean(axis=0), "Blues", vmin=0, vmax=100)
    for truth, grade in np.ndindex(len(GRADES), len(GRADES)):
        values = percents[:, truth, grade]
        text = f"{values.mean():.0f}%" if totals[truth] else ""
        if totals[truth] and len(values) > 1:
            text += f"\n± {values.std(ddof=1):.0f}"
        colour = "white" if values.mean() > 55 else "black"
        axes.text(grade, truth, text, ha="center", va="center", color=colour)
    axes.set_xticks(GRADES, BPE_LEVELS)
    axes.set_yticks(GRADES, [f"{name} ({n})" for name, n in zip(BPE_LEVELS, totals, strict=True)])
    axes.set(xlabel="The model's grade", ylabel="Consensus (images)")
    return figure


def activation_maps(
    gradings: Sequence[Grading], dataset: CaseSet, classifier: Classifier
) -> Iterator[Section]:
    """Grad-CAMs of one rightly graded image per grade, and of the most misgraded images."""
    # Whether a map avoids the lesion is the point of both figures, so boxed masses come first.
    assessed = [grading for grading in gradings if grading.bpe]
    assessed.sort(
        key=lambda grading: (not grading.case.outlines, grading.case.lesion_type != "mass")
    )
    right = [
        found
        for grade in GRADES
        if (found := next((g for g in assessed if g.grade == g.case.bpe_consensus == grade), None))
    ]
    if right:
        yield Section(
            "Grad-CAM of rightly graded images",
            "The first image of each grade, with the map of that grade. Lesions are boxed.",
            figure=_figure(right, dataset, classifier, every_grade=False),
        )
    if wrong := sorted(filter(_error, assessed), key=_error, reverse=True)[:MISGRADED_SHOWN]:
        yield Section(
            "Grad-CAM of the most misgraded images",
            "The map and the probability of every grade. An image's maps share one scale.",
            figure=_figure(wrong, dataset, classifier, every_grade=True),
        )


def _error(grading: Grading) -> int:
    return abs((grading.grade or 0) - (grading.case.bpe_consensus or 0))


def _figure(
    gradings: Sequence[Grading], dataset: CaseSet, classifier: Classifier, every_grade: bool
) -> Figure:
    """A row of pictures for each image with every grade's map, or two images to a row."""
    per_row = 1 if every_grade else 2
    rows = -(-len(gradings) // per_row)
    has_low_energy = any(grading.case.low_energy for grading in gradings)
    columns = per_row * (has_low_energy + 1 + (len(GRADES) if every_grade else 1))
    figure = Figure((2 * columns, ROW_INCHES * rows), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False)
    for axes in grid.flat:
        axes.set_axis_off()
    for grading, panels in zip(gradings, grid.reshape(rows * per_row, -1), strict=False):
        grades = GRADES.tolist() if every_grade else [grading.grade or 0]
        _draw(list(panels), grading, grades, dataset, classifier(grading.case))
    return figure


def _draw(
    panels: list[Axes],
    grading: Grading,
    grades: Sequence[int],
    dataset: CaseSet,
    bundle: Bundle[BpeManifest],
) -> None:
    """LE if there is one, REC, and REC under the map of each of `grades`."""
    case = grading.case
    assert grading.bpe and case.bpe_consensus is not None
    channels, shape = read_channels(dataset, case, with_low_energy=True)
    breast = channels.recombined
    height, width = breast.frame.extent_mm(breast.spacing_mm or (1, 1))
    size = 400, round(400 * width / height)
    boxes = breast.frame.boxes_from_stored(lesion_boxes(case, shape)) * (size[::-1] * 2)
    maps = bpe.grade(bundle, channels)[1][..., grades].clip(min=0)  # Grad-CAM is cut off at zero

    titles = ["LE", f"{case.name}\nconsensus: {BPE_LEVELS[case.bpe_consensus]}"]
    titles += [f"{BPE_LEVELS[n]}: {grading.bpe.probabilities[n]:.2f}" for n in grades]
    crops = [channels.low_energy, *[breast] * (len(grades) + 1)]
    # From the right, as there may be no panel for LE.
    for axes, title, crop in zip(panels[::-1], titles[::-1], crops[::-1], strict=False):
        if crop:
            axes.imshow(crop.resized(size), "gray", vmin=0, vmax=255)
            axes.set_title(title, fontsize=9, parse_math=False)
            draw_boxes(axes, boxes, LESION_COLOUR)
    maps = cv2.resize(maps, size[::-1]).reshape(*size, -1)
    strongest = max(maps.max(), 1e-6)
    planes = np.moveaxis(maps, -1, 0) / strongest
    for axes, plane in zip(panels[-len(grades) :], planes, strict=True):
        axes.imshow(plane, "inferno", alpha=0.7 * plane, vmin=0, vmax=1)
