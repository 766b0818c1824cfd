"""Colours, text and legends for the captures."""

from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, int, int]

# The heat colours stay apart from grey and each other under red-green colour blindness.
RED: Colour = (213, 94, 0)
BLUE: Colour = (86, 180, 233)
YELLOW: Colour = (240, 228, 66)
VIOLET: Colour = (120, 94, 240)
WHITE: Colour = (255, 255, 255)
GREY: Colour = (190, 190, 190)

PANEL_GAP = 6  # keeps two breasts that hang back to back apart
OPACITY = 0.6  # at the top of the heat scale


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


@lru_cache(maxsize=256)
def lettering(text: str, size: int, width: int) -> Image.Image:
    """`text` wrapped to `width`, as a mask. Most sentences recur, and drawing glyphs is slow."""
    font = _font(size)
    lines = [""]
    for word in text.split():
        if lines[-1] and font.getlength(f"{lines[-1]} {word}") > width:
            lines.append(word)
        else:
            lines[-1] = f"{lines[-1]} {word}".lstrip()
    pitch = round(size * 1.3)
    mask = Image.new("L", (1 + int(max(map(font.getlength, lines))), pitch * len(lines)))
    for number, line in enumerate(lines):
        ImageDraw.Draw(mask).text((0, number * pitch), line, 255, font)
    return mask


def write(
    canvas: Image.Image, at: tuple[int, int], text: str, size: int, colour: Colour = WHITE
) -> None:
    """Draw `text` with its top left corner at `at`, wrapped at the edge of the canvas."""
    canvas.paste(colour, at, lettering(text, size, canvas.width - at[0]))


def paragraphs(
    blocks: Sequence[tuple[str, int, Colour]], width: int, margin: int = 10
) -> Image.Image:
    """A band of paragraphs, each given by its text, font size and colour."""
    masks = [(lettering(text, size, width - 2 * margin), colour) for text, size, colour in blocks]
    band = Image.new("RGB", (width, sum(mask.height for mask, _ in masks) + margin))
    top = margin // 2
    for mask, colour in masks:
        band.paste(colour, (margin, top), mask)
        top += mask.height
    return band


def legend(scales: Sequence[tuple[str, Colour]], width: int) -> Image.Image:
    """One bar per scale, as its colour looks over unenhanced tissue."""
    band = Image.new("RGB", (width, 40))
    ramp = Image.fromarray(np.tile(np.linspace(0, 255 * OPACITY, 90).astype(np.uint8), (14, 1)))
    for row, (label, colour) in enumerate(scales):
        band.paste((60, 60, 60), (10, 20 * row + 3, 100, 20 * row + 17))
        band.paste(colour, (10, 20 * row + 3), ramp)
        write(band, (108, 20 * row), label, 14, GREY)
    return band


def stack(parts: Sequence[Image.Image], across: bool = False) -> Image.Image:
    """Join pictures from top to bottom, or from left to right if `across`."""
    axis = 0 if across else 1
    gap = PANEL_GAP if across else 0
    length = sum(part.size[axis] + gap for part in parts) - gap
    breadth = max(part.size[1 - axis] for part in parts)
    whole = Image.new("RGB", (length, breadth) if across else (breadth, length))
    at = 0
    for part in parts:
        whole.paste(part, (at, 0) if across else (0, at))
        at += part.size[axis] + gap
    return whole
