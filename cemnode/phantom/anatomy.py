"""Draw one compressed breast, in displayed grey levels, with the chest wall on the left."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Field = NDArray[np.float32]

DETECTOR_MM = (285.0, 239.4)
MOTTLE = 5.5  # grey levels; it gives the fine texture of real images, which sets their contrast
CELL_MM = 0.4  # anatomy is drawn at this pitch; only noise is added at full size
# By grade: the share of the gland that enhances, and by how many grey levels.
BPE_EXTENT = (0.3, 0.6, 0.8, 1.0)
BPE_STRENGTH = (3, 12, 28, 54)


@dataclass(frozen=True)
class Lesion:
    """An irregular enhancing mass, at one point of the breast that each view projects."""

    side: str
    diameter_mm: float = 26
    depth: float = 0.5  # from the chest wall (0) to the nipple (1)
    height: float = -0.25  # from the top of the breast (-1) to the bottom (1)
    strength: float = 85  # grey levels
    outward: float = 0.25  # from the inner edge of the breast (-1) to the outer one (1)

    def across(self, gantry_degrees: float) -> float:
        """Where a view shows it, from the top of the picture's breast (-1) to the bottom (1)."""
        angle = np.radians(gantry_degrees)
        return float(self.height * np.sin(angle) - self.outward * np.cos(angle))


@dataclass(frozen=True)
class Anatomy:
    """One view over the whole detector, in cells of `CELL_MM` and without noise."""

    inside: Field  # 1 in the breast, 0 in air
    low_energy: Field
    recombined: Field
    lesion_boxes: list[tuple[float, float, float, float]]  # as shares of the detector
    nipple: tuple[float, float]  # x and y, likewise


def draw_breast(
    gantry_degrees: float, bpe: int, lesions: Sequence[Lesion], random: Generator
) -> Anatomy:
    """Draw a CC view (at 0 degrees) or an MLO view, with BPE of grade `bpe` from 0 to 3."""
    rows, columns = (round(side / CELL_MM) for side in DETECTOR_MM)
    y, x = np.mgrid[:rows, :columns].astype(np.float32) * CELL_MM

    def texture(length_mm: float) -> Field:
        """Noise of unit spread, whose blobs are about this wide."""
        shape = int(DETECTOR_MM[0] / length_mm) + 2, int(DETECTOR_MM[1] / length_mm) + 2
        coarse = random.standard_normal(shape, np.float32)
        smooth = cv2.resize(coarse, (columns, rows), interpolation=cv2.INTER_CUBIC)
        return np.asarray(smooth / 0.85, np.float32)

    oblique = gantry_degrees > 0
    length = random.uniform(112, 124)
    half_height = random.uniform(92, 100)
    middle = 165 if oblique else 142
    centre_line = middle + (0.14 * x if oblique else 0)
    across = (y - centre_line) / half_height
    body = (x / length) ** 2.1 + np.abs(across) ** 2.1 < 1
    if oblique:
        body |= (
            x < 46 + 72 * np.sin(np.pi / 2 * (y / (middle + 15)) ** 1.5) ** 1.6 * length / 124
        ) & (y < middle + 15)
    from_nipple = np.hypot((x - length) / 4.5, (y - centre_line) / 6.5)
    body |= from_nipple < 1
    # The chest wall is no skin line, and the transform ignores the border.
    under_skin = np.asarray(cv2.distanceTransform(body.view(np.uint8), cv2.DIST_L2, 5)) * CELL_MM

    gland_depth = 1.2 - np.hypot((x / length - 0.48) / 0.42, across / 0.66) + 0.06 * texture(16)
    gland = _ramp(gland_depth - 0.15, 0.4)
    muscle = _ramp(42 - x - 0.27 * y, 5) if oblique else np.zeros_like(x)
    fibres = 0.6 * texture(1.6) + 0.6 * texture(3.5) + 0.5 * texture(8)
    vessels = _vessels(body, length, middle, random)
    skin = np.exp(-under_skin / 0.9)
    low_energy = (
        48 + 70 * muscle + gland * (62 + 26 * fibres) + 9 * fibres + 30 * vessels + 25 * skin
    )

    # Where the breast leaves the paddle it thins, which draws a breast within the breast.
    compressed = _ramp(under_skin - 12 + 1.5 * texture(30), 13)
    if oblique:
        compressed *= _ramp(y - 40, 70)
    recombined = 47 + compressed * (6 + 12 * np.exp(-np.abs(under_skin - 22) / 22))
    recombined += 1.8 * texture(25) + 1.7 * fibres + 7 * vessels + 22 * skin
    recombined += MOTTLE * texture(0.9) + 40 * _ramp(1.1 - from_nipple, 0.4)
    # Background enhancement is a haze with fine stipple. Sharp clumps would be a lesion.
    extent = _ramp(gland_depth - 1 + BPE_EXTENT[bpe] ** 0.5, 0.75)
    stipple = 0.18 * texture(1.5) + 0.2 * texture(3.3) + 0.08 * texture(8)
    recombined += BPE_STRENGTH[bpe] * extent * (1 + stipple)

    boxes = []
    for lesion in lesions:
        dx = x - lesion.depth * length
        dy = y - centre_line - lesion.across(gantry_degrees) * half_height
        mass = _mass(dx, dy, lesion.diameter_mm / 2, texture(3), random) * body
        recombined += lesion.strength * mass * (1 + 0.16 * texture(4) + 0.08 * texture(1.6))
        low_energy += 55 * mass
        left, top, width, height = cv2.boundingRect((mass > 0.4).view(np.uint8))
        boxes.append((left / columns, top / rows, (left + width) / columns, (top + height) / rows))
    nipple_height = np.interp(length, x[0], np.broadcast_to(centre_line, x.shape)[0])
    nipple = length / DETECTOR_MM[1], float(nipple_height) / DETECTOR_MM[0]
    return Anatomy(body.astype(np.float32), low_energy, recombined, boxes, nipple)


def _mass(dx: Field, dy: Field, radius: float, ragged: Field, random: Generator) -> Field:
    angle = np.arctan2(dy, dx)
    lobes = sum(
        0.22 / order * np.cos(order * angle + random.uniform(0, 2 * np.pi))
        for order in (2, 3, 5, 8)
    )
    return _ramp(radius * (1.18 + lobes + 0.09 * ragged) - np.hypot(dx, dy), 0.42 * radius)


def _vessels(body: NDArray[np.bool_], length: float, middle: float, random: Generator) -> Field:
    lines = np.zeros(body.shape, np.float32)
    for _ in range(5):
        x = np.linspace(0, length * random.uniform(0.6, 0.9), 60)
        wander = np.cumsum(np.cumsum(random.normal(0, 0.12, 60))) + np.sin(x / random.uniform(3, 6))
        y = middle + random.uniform(-80, 80) * (1 - 0.6 * x / length) + wander
        cv2.polylines(lines, [(np.stack([x, y], 1) / CELL_MM).astype(np.int32)], False, (1,), 2)
    return np.asarray(cv2.GaussianBlur(lines, (0, 0), 1.2), np.float32)


def _ramp(value: NDArray[np.floating], width: float) -> Field:
    """0 below zero, rising smoothly to 1 at `width`."""
    t = np.clip(value / width, 0, 1).astype(np.float32)
    return t * t * (3 - 2 * t)
