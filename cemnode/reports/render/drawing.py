"""Colours, text and legends for the captures."""

from collections.abc import Sequence
from functools import cache, lru_cache

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from cemnode.imaging.frame import Picture
from cemnode.reports.render.layout import COLUMN_GAP, Block, Rgb, blank, column, row

Colour = tuple[int, int, int]
Paragraph = tuple[str, int, Colour]  # its text, font size and colour

# The heat colours stay apart from grey and each other under red-green colour blindness.
RED: Colour = (213, 94, 0)
BLUE: Colour = (86, 180, 233)
YELLOW: Colour = (240, 228, 66)
VIOLET: Colour = (120, 94, 240)
WHITE: Colour = (255, 255, 255)
GREY: Colour = (190, 190, 190)

OPACITY = 0.6  # at the top of the heat scale
LEGEND_BAR = (36, 14)


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


@lru_cache(maxsize=4096)
def _word(word: str, size: int) -> Picture:
    """The mask of a word and the space after it. Words recur, and drawing glyphs is slow."""
    font = _font(size)
    mask = Image.new("L", (round(font.getlength(word) + 0.28 * size), round(1.3 * size)))
    ImageDraw.Draw(mask).text((0, 0), word, 255, font)
    return np.asarray(mask)


@lru_cache(maxsize=64)
def lettering(text: str, size: int, colour: Colour, width: int) -> Block:
    """`text` on black, wrapped to `width`."""
    lines: list[list[Picture]] = []
    room = 0
    for word in (_word(each, size) for each in text.split()):
        if word.shape[1] > room:
            lines.append([])
            room = width
        lines[-1].append(word)
        room -= word.shape[1]
    shades = np.rint(np.linspace(0, colour, 256)).astype(np.uint8)[:, None]
    masks = (cv2.cvtColor(np.hstack(line)[:, :width], cv2.COLOR_GRAY2RGB) for line in lines)
    return column([Block(0, 0), *(Block.of(np.asarray(cv2.LUT(m, shades))) for m in masks)])


def write(canvas: Rgb, at: tuple[int, int], text: str, size: int, colour: Colour = WHITE) -> None:
    """Draw `text` on a black ground, with its top left corner at `at`."""
    x, y = at
    letters = lettering(text, size, colour, canvas.shape[1] - x).drawn()
    ground = canvas[y : y + letters.shape[0], x : x + letters.shape[1]]
    ground[:] = letters[: len(ground)]


def paragraphs(
    texts: Sequence[Paragraph], width: int, margin: int = 10, at_right: bool = False
) -> Block:
    """A band of text that is `width` wide."""
    band = column([lettering(*paragraph, width - 2 * margin) for paragraph in texts])
    spare = width - band.width
    left = spare - margin if at_right else margin
    return band.padded(left, margin // 2, spare - left, margin // 2)


def tint(picture: Rgb, alpha: Picture, colour: Colour) -> None:
    """Lay `colour` over `picture`, as opaque as `alpha` says from 0 to 255."""
    x, y, width, height = cv2.boundingRect(alpha)  # blending is slow, and most heat is local
    if not width:
        return
    part = picture[y : y + height, x : x + width]
    share = cv2.cvtColor(alpha[y : y + height, x : x + width], cv2.COLOR_GRAY2RGB)
    paint = np.tile(np.array(colour, np.uint8), (height, width, 1))
    kept = cv2.multiply(part, cv2.bitwise_not(share), scale=1 / 255)
    part[:] = cv2.add(kept, cv2.multiply(paint, share, scale=1 / 255))


@lru_cache(maxsize=16)
def legend(label: str, colour: Colour, width: int) -> Block:
    """A bar that shows the colour's scale over unenhanced tissue, and what it stands for."""
    length, height = LEGEND_BAR
    bar = blank(length, height) + 60
    tint(bar, np.tile(np.linspace(0, 255 * OPACITY, length).astype(np.uint8), (height, 1)), colour)
    key = Block.of(bar).padded(left=10, top=3, bottom=3)
    return row([key, lettering(label, 13, GREY, width - key.width - COLUMN_GAP)])
