"""Random changes that leave the diagnosis as it is. Outlines move with the pixels."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from cemnode.imaging.breast import BASELINE_GREY
from cemnode.imaging.frame import Picture
from cemtrain.recipe import Augmentation
from cemtrain.samples import Sample


def augment(sample: Sample, settings: Augmentation, random: Generator) -> Sample:
    sources = _warp(sample.lesions.shape, settings, random)
    warped = [cv2.remap(plane, *sources, cv2.INTER_CUBIC) for plane in sample.pixels]
    pixels = np.stack([_rewindow(np.asarray(p, np.uint8), settings, random) for p in warped])
    lesions = np.asarray(cv2.remap(sample.lesions, *sources, cv2.INTER_NEAREST), np.uint8)
    return replace(sample, pixels=pixels, lesions=lesions)


def _warp(
    shape: tuple[int, ...], settings: Augmentation, random: Generator
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Where each output pixel comes from: a flip, an affine map and a smooth deformation."""
    rows, columns = shape
    y, x = np.meshgrid(
        np.arange(rows, dtype=np.float32) - (rows - 1) / 2,
        np.arange(columns, dtype=np.float32) - (columns - 1) / 2,
        indexing="ij",
    )
    angle = np.radians(random.uniform(-1, 1) * settings.rotation_degrees)
    zoom_x, zoom_y = np.exp(random.uniform(-1, 1, 2) * settings.zoom)
    shift_x, shift_y = random.uniform(-1, 1, 2) * settings.shift * (columns, rows)
    y = y * random.choice([-1.0, 1.0])

    # Another compression of the same breast: tissue slides more, the further from the chest wall.
    knots = random.normal(0, settings.deformation * rows, (4, 3, 2)).astype(np.float32)
    knots *= np.array([0.3, 0.8, 1.0], np.float32)[None, :, None]
    slide = cv2.resize(knots, (columns, rows), interpolation=cv2.INTER_CUBIC)

    cos, sin = np.cos(angle), np.sin(angle)
    source_x = (cos * x - sin * y) * zoom_x + (columns - 1) / 2 + shift_x + slide[..., 0]
    source_y = (sin * x + cos * y) * zoom_y + (rows - 1) / 2 + shift_y + slide[..., 1]
    return source_x.astype(np.float32), source_y.astype(np.float32)


def _rewindow(pixels: Picture, settings: Augmentation, random: Generator) -> Picture:
    """Another window width, sharpness and dose. The baseline stays near where serving puts it."""
    grey = pixels.astype(np.float32)
    grey += random.uniform(-0.7, 0.7) * (grey - cv2.GaussianBlur(grey, (0, 0), 0.8))
    gain = float(np.exp(random.uniform(-1, 1) * settings.contrast))
    grey[:] = (grey - BASELINE_GREY) * gain + BASELINE_GREY + random.uniform(-6, 6)
    grey += random.standard_normal(grey.shape, np.float32) * random.uniform(0, settings.noise)
    # The skin line fades into the background; a plain mask would leave a halo there.
    edge = np.minimum(pixels / np.float32(BASELINE_GREY / 2), 1)
    return np.rint(grey.clip(0, 255) * edge).astype(np.uint8)
