"""The simulated exams of a small breast centre, whose scanner is updated on the way."""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
from pydicom import Dataset

from cemnode.analysis.results import BPE_LEVELS
from cemnode.phantom.anatomy import Lesion
from cemnode.phantom.mammogram import GAIN, OFFSET
from cemnode.phantom.study import Phantom, simulate_study
from cemnode.study.roles import Role

FIRST_DAY = date(2025, 1, 6)
DAYS_APART = 3
SHAPE = (570, 479)
ADDED_NOISE = 7  # grey levels, after the update


@dataclass(frozen=True)
class SimulatedExam:
    """A phantom with its date, and what its lesion is if it has one."""

    phantom: Phantom
    day: date
    is_cancer: bool
    is_updated: bool = False  # the scanner has new software, and noisier REC images

    def images(self) -> list[Dataset]:
        """Its DICOM images."""
        images = simulate_study(self.phantom)
        for image in images:
            image.StudyDate = f"{self.day:%Y%m%d}"
            image.ManufacturerModelName = "Phantom"
            image.SoftwareVersions = "2.0" if self.is_updated else "1.0"
        if self.is_updated:
            random = np.random.default_rng(self.phantom.seed)
            roles = self.phantom.roles
            for image in images[roles.index(Role.RECOMBINED) :: len(roles)]:
                stored = image.pixel_array
                noisy = stored + random.normal(0, ADDED_NOISE * GAIN, stored.shape)
                image.PixelData = np.where(stored > OFFSET, noisy, stored).astype("<u2").tobytes()
        return images


def simulated_exams(count: int) -> list[SimulatedExam]:
    """A third have a cancer, and a third a benign lesion. The last third follow the update."""
    return [_exam(number, is_updated=3 * number >= 2 * count) for number in range(count)]


def _exam(number: int, is_updated: bool) -> SimulatedExam:
    random = np.random.default_rng(number)
    is_cancer = number % 3 == 0
    lesion = Lesion(
        side="LR"[random.integers(2)],
        diameter_mm=random.uniform(12, 32) if is_cancer else random.uniform(7, 16),
        depth=random.uniform(0.35, 0.6),
        height=random.uniform(-0.3, 0.3),
        strength=random.uniform(25, 95) if is_cancer else random.uniform(15, 50),
    )
    phantom = Phantom(
        seed=number,
        bpe=BPE_LEVELS[random.choice(len(BPE_LEVELS), p=[0.35, 0.3, 0.2, 0.15])],
        lesions=() if number % 3 == 2 else (lesion,),
        roles=(Role.LOW_ENERGY, Role.RECOMBINED),
        shape=SHAPE,
        name=f"Demo{number + 1:03}",
    )
    return SimulatedExam(phantom, FIRST_DAY + timedelta(DAYS_APART * number), is_cancer, is_updated)
