"""Text, legends and breast panels for the captures."""

from collections.abc import Sequence
from functools import cache, lru_cache

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from cemnode.analysis.runtime import Array
from cemnode.analysis.view import ViewAnalysis

Colour = tuple[int, int, int]

# The heat colours stay apart from grey and each other under red-green colour blindness.
RED: Colour = (213, 94, 0)
BLUE: Colour = (86, 180, 233)
YELLOW: Colour = (240, 228, 66)
VIOLET: Colour = (120, 94, 240)
WHITE: Colour = (255, 255, 255)
GREY: Colour = (190, 190, 190)

GUTTER = 52  # in front of the nipple, for the labels of marks
PANEL_GAP = 6  # keeps two breasts that hang back to back apart
LABEL_PITCH = 18
OPACITY = 0.6  # at the top of the heat scale
DISPLAY_GREYS = np.rint(255 * np.linspace(0, 1, 256) ** 0.85).astype(np.uint8)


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
    ramp = Image.fromarray(np.tile(np.linspace(0, 255 * OPACITY, 120).astype(np.uint8), (14, 1)))
    for row, (label, colour) in enumerate(scales):
        band.paste((60, 60, 60), (10, 20 * row + 3, 130, 20 * row + 17))
        band.paste(colour, (10, 20 * row + 3), ramp)
        write(band, (138, 20 * row), label, 14, GREY)
    return band


def panel(
    view: ViewAnalysis,
    size: tuple[int, int],
    pixels_per_mm: float,
    heats: Sequence[tuple[Array, Colour]] = (),
    with_marks: bool = True,
) -> Image.Image:
    """The breast as usually hung: a right breast has its chest wall at the right edge."""
    rows, columns = (max(1, int(side * pixels_per_mm)) for side in view.extent_mm)
    mirrored = view.result.laterality == "R"

    def hung(pixels: np.ndarray, interpolation: int) -> np.ndarray:
        resized = cv2.resize(pixels, (columns, rows), interpolation=interpolation)
        return cv2.flip(resized, 1) if mirrored else resized

    grey = hung(view.picture, cv2.INTER_AREA if len(view.picture) > 2 * rows else cv2.INTER_LINEAR)
    breast = Image.fromarray(cv2.LUT(grey, DISPLAY_GREYS)).convert("RGB")
    for heat, colour in heats:
        alpha = hung((heat * 255 * OPACITY).astype(np.uint8), cv2.INTER_CUBIC) * (grey > 0)
        x, y, width, height = cv2.boundingRect(alpha)  # blending is slow, and most heat is local
        breast.paste(colour, (x, y), Image.fromarray(alpha).crop((x, y, x + width, y + height)))
    canvas = Image.new("RGB", size)
    left = size[0] - columns if mirrored else 0
    top = (size[1] - rows) // 2
    canvas.paste(breast, (left, top))
    if with_marks:
        _draw_marks(canvas, view, (left, top, columns, rows), mirrored)
    return canvas


def _draw_marks(
    canvas: Image.Image, view: ViewAnalysis, place: tuple[int, int, int, int], mirrored: bool
) -> None:
    """Boxes, each with a line to its score in the gutter, so that no text covers the breast."""
    left, top, columns, rows = place
    marks = view.result.marks
    boxes = view.frame.boxes_from_stored([mark.box for mark in marks])
    if mirrored:
        boxes[:, [0, 2]] = 1 - boxes[:, [2, 0]]
    boxes = boxes * (columns, rows, columns, rows) + (left, top, left, top)
    draw = ImageDraw.Draw(canvas)
    edge = left - 2 if mirrored else columns + 2
    y = -LABEL_PITCH // 2
    for rank, index in enumerate(np.argsort(boxes[:, 1])):
        x0, y0, x1, y1 = boxes[index]
        lowest = canvas.height - LABEL_PITCH * (len(marks) - rank)
        y = min(max(int(y0), y + LABEL_PITCH), lowest)
        draw.rectangle((x0, y0, x1, y1), outline=YELLOW, width=2)
        draw.line((x0 if mirrored else x1, y0, edge, y), YELLOW)
        corner = edge - 36 if mirrored else edge + 3, y - LABEL_PITCH // 2
        write(canvas, corner, f"{marks[index].score:.2f}", 16, YELLOW)


def scale_to_fit(views: Sequence[ViewAnalysis], size: tuple[int, int]) -> float:
    """The pixels per millimetre at which every view fits a panel."""
    return min(min(size[1] / v.extent_mm[0], (size[0] - GUTTER) / v.extent_mm[1]) for v in views)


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
