"""What the models make of one image, and of that image as a view of its study."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from cemnode.analysis.findings.heat import Heat
from cemnode.analysis.results import Bpe, Finding, ViewResult
from cemnode.analysis.runtime import Array
from cemnode.imaging.breast import BreastCrop
from cemnode.imaging.frame import USUAL_SPACING_MM, Frame, Picture
from cemnode.imaging.nipple import Nipple
from cemnode.study.grouping import View
from cemnode.study.header import Header

PICTURE_SIDE = 720  # the most that a capture shows


@dataclass(frozen=True)
class Maps:
    """What captures are drawn from. All of it spans `frame`."""

    frame: Frame
    picture: Picture
    malignant: Sequence[Heat]  # of each pass
    benign: Sequence[Heat]
    bpe: Array  # by row, column and grade


@dataclass(frozen=True)
class ImageAnalysis:
    """One exposure by itself. It knows nothing of its study, so it can be made on arrival."""

    bpe: Bpe
    findings: tuple[Finding, ...]  # strongest first, scored from this image alone
    nipple: Nipple
    maps: Maps = field(repr=False)


@dataclass(frozen=True)
class ViewAnalysis:
    """An image's analysis in its place in the study. `result` has the fused scores."""

    view: View
    result: ViewResult
    image: ImageAnalysis

    @property
    def malignant_heat(self) -> Array:
        """The suspicion of malignancy, scaled so that its peak follows the fused score."""
        alone = max((finding.score for finding in self.image.findings), default=0)
        gain = np.float32(self.result.score / max(alone, 1e-6))
        return (_mean(self.image.maps.malignant) * gain).clip(max=1)

    @property
    def benign_heat(self) -> Array:
        """Where the detector saw benign enhancement."""
        return _mean(self.image.maps.benign)

    @property
    def extent_mm(self) -> tuple[float, float]:
        """The height and width of the breast as hung."""
        return _extent_mm(self.image.maps.frame, self.view.recombined)


def picture_of(breast: BreastCrop, header: Header) -> Picture:
    """The breast in its true proportions, with `PICTURE_SIDE` pixels on its longer side."""
    extent = _extent_mm(breast.frame, header)
    rows, columns = (max(1, round(PICTURE_SIDE * side / max(extent))) for side in extent)
    return breast.sketched((rows, columns))


def _mean(passes: Sequence[Heat]) -> Array:
    return np.mean([each.drawn() for each in passes], axis=0)


def _extent_mm(frame: Frame, header: Header) -> tuple[float, float]:
    """It only lays out captures, so a usual spacing may stand in for a missing one."""
    return frame.extent_mm(header.spacing_mm or USUAL_SPACING_MM)
