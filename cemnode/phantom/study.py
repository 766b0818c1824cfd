"""A whole simulated study. The same `Phantom` always gives the same files."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import cv2
import numpy as np
from pydicom import Dataset

from cemnode.analysis.results import BPE_LEVELS, Box
from cemnode.imaging.frame import Shape
from cemnode.phantom.anatomy import DETECTOR_MM, Anatomy, Lesion, draw_breast
from cemnode.phantom.mammogram import Exposure, Tagging, mammogram
from cemnode.study.position import STANDARD_POSITIONS, Position
from cemnode.study.roles import Role

NOISE_PER_TENTH_MM = 5  # grey levels in a pixel of 0.1 mm


@dataclass(frozen=True)
class Phantom:
    """What a simulated study shows, and how its files are tagged."""

    seed: int = 0
    bpe: str = "minimal"
    lesions: tuple[Lesion, ...] = ()
    tagging: Tagging = Tagging()  # noqa: RUF009
    positions: tuple[Position, ...] = STANDARD_POSITIONS
    roles: tuple[Role, ...] = (Role.LOW_ENERGY, Role.HIGH_ENERGY, Role.RECOMBINED)
    shape: Shape = (2850, 2394)
    name: str = ""  # of the patient, from which the UIDs follow; by default from the seed
    oblique_degrees: float = 45  # of the gantry in MLO views

    def gantry_degrees(self, position: Position) -> float:
        """The beam's angle from the vertical."""
        return self.oblique_degrees if position.view == "MLO" else 0

    def anatomy(self, position: Position) -> Anatomy:
        """The breast as drawn in one of the four standard positions."""
        random = np.random.default_rng([self.seed, STANDARD_POSITIONS.index(position)])
        lesions = [lesion for lesion in self.lesions if lesion.side == position.laterality]
        grade = BPE_LEVELS.index(self.bpe)
        return draw_breast(self.gantry_degrees(position), grade, lesions, random)

    def lesion_boxes(self, position: Position) -> list[Box]:
        """Where the lesions truly are, in the stored matrix of that position's images."""
        rows, columns = self.shape
        boxes = self.anatomy(position).lesion_boxes
        if position.laterality == "R":
            boxes = [(1 - x1, y0, 1 - x0, y1) for x0, y0, x1, y1 in boxes]
        return [(x0 * columns, y0 * rows, x1 * columns, y1 * rows) for x0, y0, x1, y1 in boxes]


DEMO = Phantom(seed=1, lesions=(Lesion("L"),))


def simulate_study(phantom: Phantom) -> list[Dataset]:
    """One image for each position and role of `phantom`, position by position."""
    rows, columns = phantom.shape
    spacing = DETECTOR_MM[0] / rows, DETECTOR_MM[1] / columns
    images = []
    for position in phantom.positions:
        order = STANDARD_POSITIONS.index(position)
        acquired = datetime(2025, 1, 1, 9, 2) + timedelta(seconds=50 * order)
        exposure = Exposure(
            phantom.name or f"Phantom{phantom.seed}",
            position.laterality,
            position.view,
            acquired,
            spacing,
            gantry_degrees=phantom.gantry_degrees(position),
        )
        anatomy = phantom.anatomy(position)
        fields = {
            Role.LOW_ENERGY: anatomy.low_energy,
            # Above its K-edge iodine stands out, and tissue contrast fades.
            Role.HIGH_ENERGY: 40 + 0.4 * anatomy.low_energy + 0.3 * anatomy.recombined,
            Role.RECOMBINED: anatomy.recombined,
        }
        air = cv2.resize(cv2.GaussianBlur(anatomy.inside, (0, 0), 1.5), (columns, rows)) < 0.5
        for role in phantom.roles:
            random = np.random.default_rng([phantom.seed, order, list(Role).index(role)])
            grey = random.standard_normal(phantom.shape, np.float32)
            grey *= NOISE_PER_TENTH_MM * 0.1 / spacing[0]
            grey += cv2.resize(fields[role], (columns, rows))
            grey[air] = 0
            if position.laterality == "R":
                grey = np.fliplr(grey)
            images.append(mammogram(grey.clip(0, 255), role, exposure, phantom.tagging))
    return images


def write_study(images: Sequence[Dataset], folder: Path) -> list[Path]:
    """Save the images as 01.dcm, 02.dcm and so on, and return their paths."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{number:02}.dcm" for number in range(1, len(images) + 1)]
    for image, path in zip(images, paths, strict=True):
        image.save_as(path, enforce_file_format=True)
    return paths
