"""What the analysis of one view leaves for the outputs."""

from dataclasses import dataclass
from functools import cached_property

from cemnode.analysis.results import Bpe, Finding, ViewResult
from cemnode.analysis.runtime import Array
from cemnode.imaging.breast import BreastCrop
from cemnode.imaging.frame import Frame, Picture
from cemnode.study.grouping import View
from cemnode.study.header import Header

PICTURE_SIDE = 720  # the most that a capture shows


@dataclass(frozen=True)
class ViewAnalysis:
    """A view's result, with what captures are drawn from. The arrays all span `frame`."""

    view: View
    bpe: Bpe
    findings: tuple[Finding, ...]
    frame: Frame
    picture: Picture
    malignant_heat: Array
    benign_heat: Array
    bpe_maps: Array  # by row, column and grade

    @cached_property
    def result(self) -> ViewResult:
        view = self.view
        return ViewResult(
            label=view.label,
            laterality=view.position.laterality,
            view=view.position.view,
            modifiers=view.position.modifiers,
            recombined_uid=view.recombined.uid,
            low_energy_uid=view.low_energy.uid if view.low_energy else None,
            high_energy_uid=view.high_energy.uid if view.high_energy else None,
            bpe=self.bpe,
            findings=self.findings,
        )

    @property
    def extent_mm(self) -> tuple[float, float]:
        return _extent_mm(self.frame, self.view.recombined)


def _extent_mm(frame: Frame, header: Header) -> tuple[float, float]:
    """Height and width as hung. It only lays out captures, so a usual spacing may stand in."""
    return frame.extent_mm(header.spacing_mm or (0.1, 0.1))


def picture_of(breast: BreastCrop, header: Header) -> Picture:
    extent = _extent_mm(breast.frame, header)
    rows, columns = (max(1, round(PICTURE_SIDE * side / max(extent))) for side in extent)
    return breast.sketched((rows, columns))
