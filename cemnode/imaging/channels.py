"""The images of one view, cut to the same breast and scaled as a network needs them."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from cemnode.errors import UnusableImage
from cemnode.imaging.breast import BreastCrop, find_breast
from cemnode.imaging.frame import Orientation, Picture, Shape
from cemnode.imaging.intensity import Intensity, scaled_by_range, scaled_by_texture
from cemnode.imaging.raster import Raster, percentile
from cemnode.study.roles import Role

# A REC image past these limits is unlike any that the models saw, so a low score would mean
# nothing. In brackets is the extreme among the 812 public images, as they are displayed.
MAX_FILL = 0.985  # share of the crop that is breast (0.93)
MAX_SATURATED = 0.33  # share of the breast at its brightest grey (0.17)
MIN_SPREAD = 16  # grey levels from the 1st to the 99th percentile (36)


@dataclass(frozen=True)
class Channels:
    """A view's breast in its REC image, and in its LE image if that was read, as displayed."""

    recombined: BreastCrop
    low_energy: BreastCrop | None = None
    # The channels that are scaled already.
    ready: dict[tuple[Role, Intensity], BreastCrop] = field(default_factory=dict, repr=False)

    @classmethod
    def cut(
        cls,
        recombined: Raster,
        low_energy: Raster | None = None,
        stated: Orientation | None = None,
        spacing_mm: tuple[float, float] | None = None,
    ) -> "Channels":
        """Find the breast in the REC image, and cut it out of both. Raises `UnusableImage`."""
        breast = replace(find_breast(recombined, stated), spacing_mm=spacing_mm)
        return cls(breast, breast.same_region(low_energy) if low_energy else None)

    def scaled(self, role: Role, intensity: Intensity) -> BreastCrop:
        """One channel at full resolution. Raises `UnusableImage` if it looks like no breast."""
        if (role, intensity) not in self.ready:
            self.ready[role, intensity] = self._scale(role, intensity)
        return self.ready[role, intensity]

    def planes(self, roles: Iterable[Role], intensity: Intensity, shape: Shape) -> Picture:
        """The channels stretched to `shape`, by channel, row and column."""
        return np.stack([self.scaled(role, intensity).resized(shape) for role in roles])

    def _scale(self, role: Role, intensity: Intensity) -> BreastCrop:
        as_displayed = intensity is Intensity.WINDOW
        if role is Role.RECOMBINED:
            breast = self.recombined if as_displayed else scaled_by_texture(self.recombined)
            _check_recombined(breast)
            return breast
        if self.low_energy is None:
            raise UnusableImage("the model needs a low-energy image")
        return self.low_energy if as_displayed else scaled_by_range(self.low_energy)


def _check_recombined(breast: BreastCrop) -> None:
    step = max(1, max(breast.pixels.shape) // 256)
    sample = breast.pixels[::step, ::step]
    tissue = sample[sample > 0]
    if tissue.size > MAX_FILL * sample.size:
        raise UnusableImage("no breast outline can be told from the background")
    greys = tissue.astype(np.float32)
    darkest, brightest = (percentile(greys, each) for each in (1, 99))
    if brightest - darkest < MIN_SPREAD:
        raise UnusableImage("the breast is flat or blank")
    if (tissue >= brightest - 1).mean() > MAX_SATURATED:
        raise UnusableImage("the breast is saturated")
