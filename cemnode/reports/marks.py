"""A mark as the outputs need it: with its lesion, its view, its identifiers and its shape."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pydicom.uid import generate_uid

from cemnode.analysis.findings.outlines import longest_axis
from cemnode.analysis.results import Box, Finding, Lesion, ViewResult

Polyline = NDArray[np.float64]  # (column, row) points in the stored matrix


@dataclass(frozen=True)
class Mark:
    """A reported finding, in its view and its lesion."""

    lesion: Lesion
    view: ViewResult
    finding: Finding
    version: int  # of the result

    @property
    def tracking_id(self) -> str:
        """The name that all marks of the lesion share, in every output of a version."""
        return f"Lesion {self.lesion.number}"

    @property
    def tracking_uid(self) -> str:
        """This mark's own in this version, as viewers merge what shares one."""
        identity = self.view.recombined_uid, self.finding.box, self.version
        return generate_uid(entropy_srcs=[str(identity)])

    @property
    def box(self) -> Polyline:
        """The box as five points, the last the same as the first."""
        x0, y0, x1, y1 = self.finding.box
        return np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1), (x0, y0)])

    @property
    def outlines(self) -> list[Polyline]:
        """Each part of the outline as a closed line. Without an outline, it is the box."""
        return [np.array([*part, part[0]]) for part in self.finding.outline or ()] or [self.box]


@dataclass(frozen=True)
class LesionView:
    """A lesion as one view shows it. Readers get one label and one size, however many marks."""

    marks: Sequence[Mark]  # strongest first
    spacing_mm: tuple[float, float] | None

    @property
    def strongest(self) -> Mark:
        """The mark whose score and identifiers stand for all."""
        return self.marks[0]

    @property
    def outlines(self) -> list[Polyline]:
        """Those of all its marks. They may overlap."""
        return [line for mark in self.marks for line in mark.outlines]

    @property
    def box(self) -> Box:
        """The box around its marks' boxes."""
        return enclosing_box([mark.finding for mark in self.marks])

    @property
    def is_outlined(self) -> bool:
        """False where boxes stand in for outlines."""
        return all(mark.finding.outline for mark in self.marks)

    @property
    def diameter_mm(self) -> float | None:
        """The longest distance across its outlines, if it has outlines and a pixel spacing."""
        if not (self.is_outlined and self.spacing_mm):
            return None
        return math.dist(*longest_axis([line * self.spacing_mm[::-1] for line in self.outlines]))


def marks_by_lesion(view: ViewResult) -> dict[int | None, list[Finding]]:
    """A view's marks under their lesions' numbers, in the order of those numbers."""
    numbers = sorted({mark.lesion for mark in view.marks}, key=lambda number: number or 0)
    return {number: [mark for mark in view.marks if mark.lesion == number] for number in numbers}


def enclosing_box(findings: Sequence[Finding]) -> Box:
    """The smallest box that holds those of `findings`."""
    x0, y0, x1, y1 = zip(*(finding.box for finding in findings), strict=True)
    return min(x0), min(y0), max(x1), max(y1)
