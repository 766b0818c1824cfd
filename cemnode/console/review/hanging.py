"""Hang an exam's crops as usual: in pairs, chest wall to chest wall, and all at one scale."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
from numpy.typing import ArrayLike

from cemnode.analysis.results import Finding, StudyResult
from cemnode.console.drawing import polygons_of
from cemnode.evaluation.crops import KeptView
from cemnode.study.roles import Role

_STANDARD = ("CC", "MLO")
_MARGIN = 1.04  # of the field around the largest breast


@dataclass(frozen=True)
class Outline:
    """A mark in the pixels of its view's crop."""

    lesion: int | None  # results of 0.3.1 and earlier have marks alone
    path: str  # as SVG
    top: tuple[int, int]  # its highest point, above which its number goes


@dataclass(frozen=True)
class Panel:
    """A view in its place on the page."""

    number: int  # its index among the exam's views
    view: KeptView
    field: str  # the part of the crop's plane that is shown at first, as an SVG viewBox
    outlines: list[Outline]

    def curve(self, role: Role) -> str:
        """The table of an SVG filter that shows a crop in its image's own window."""
        return " ".join(f"{grey / 255:.3f}" for grey in self.view.displayed[role])


@dataclass(frozen=True)
class Pair:
    """The same view of both breasts, of which one may be missing."""

    name: str
    right: Panel | None
    left: Panel | None


def hang(views: Sequence[KeptView], result: StudyResult | None = None) -> list[Pair]:
    """The first CC and MLO pairs, then the others. They have marks only with a `result`."""
    marks = {view.label: view.marks for view in result.views} if result else {}
    alike: dict[tuple[str, ...], dict[str, list[Panel]]] = defaultdict(lambda: defaultdict(list))
    for number, (view, field) in enumerate(zip(views, _fields(views), strict=True)):
        outlines = [_outline(view, mark) for mark in marks.get(view.label, ())]
        kind = view.position.view, *view.position.modifiers
        alike[kind][view.side].append(Panel(number, view, field, outlines))
    ranked = []
    for kind, sides in alike.items():
        name = " ".join(kind)
        for repeat, (right, left) in enumerate(zip_longest(sides["R"], sides["L"])):
            ranked.append(((name not in _STANDARD, repeat, name), Pair(name, right, left)))
    return [pair for _, pair in sorted(ranked, key=lambda each: each[0])]


def _fields(views: Sequence[KeptView]) -> list[str]:
    """One field that holds every breast, in the pixels of each crop."""
    has_spacing = all(view.spacing_mm for view in views)
    extents = [view.extent_mm if has_spacing else view.frame.extent_mm((1, 1)) for view in views]
    largest = np.max(np.array(extents), axis=0) * _MARGIN
    fields = []
    for view, extent in zip(views, extents, strict=True):
        rows, columns = view.shape
        height, width = largest / np.array(extent) * view.shape
        left = columns - width if view.side == "R" else 0
        fields.append(as_numbers((left, (rows - height) / 2, width, height)))
    return fields


def _outline(view: KeptView, mark: Finding) -> Outline:
    polygons = [view.points_to_crop(polygon) for polygon in polygons_of(mark)]
    path = " ".join(f"M{as_numbers(polygon)}Z" for polygon in polygons)
    x, y = min(np.concatenate(polygons), key=lambda point: point[1])
    return Outline(mark.lesion, path, (round(x), round(y)))


def as_numbers(values: ArrayLike) -> str:
    """Coordinates as pages have them, with spaces between."""
    return " ".join(f"{value:.1f}" for value in np.ravel(values))
