"""A mark as the outputs need it: with its lesion, its view, its identifiers and its shape."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pydicom.uid import generate_uid

from cemnode.analysis.results import Finding, Lesion, ViewResult

Polyline = NDArray[np.float64]  # (column, row) points in the stored matrix


@dataclass(frozen=True)
class Mark:
    """One lesion as one view shows it."""

    lesion: Lesion
    view: ViewResult
    finding: Finding

    @property
    def tracking_id(self) -> str:
        """The name that all marks of the lesion share, in every output of a version."""
        return f"Lesion {self.lesion.number}"

    @property
    def tracking_uid(self) -> str:
        """This mark's own, as viewers merge what shares one. The same box keeps it."""
        return generate_uid(entropy_srcs=[self.view.recombined_uid, str(self.finding.box)])

    @property
    def box(self) -> Polyline:
        """The box as five points, the last the same as the first."""
        x0, y0, x1, y1 = self.finding.box
        return np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1), (x0, y0)])

    @property
    def outlines(self) -> list[Polyline]:
        """Each part of the outline as a closed line. Without an outline, it is the box."""
        return [np.array([*part, part[0]]) for part in self.finding.outline or ()] or [self.box]


def marks_on(view: ViewResult, lesions: Sequence[Lesion]) -> list[Mark]:
    """The marks of a view in its own order, given the `lesions` of its study."""
    by_number: dict[int | None, Lesion] = {lesion.number: lesion for lesion in lesions}
    return [Mark(by_number[finding.lesion], view, finding) for finding in view.marks]
