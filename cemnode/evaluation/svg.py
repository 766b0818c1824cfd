"""Draw plots as SVG documents that stand alone, on white, for a page or a paper."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from xml.etree import ElementTree

from cemnode.analysis.results import NOTICE

# Okabe and Ito's colours, which people with any colour vision tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#56b4e9", "#e69f00")
BLUE, ORANGE = COLOURS[:2]
INK = "#222"
GREY = "#666"
PALE = "#ddd"
LINE_HEIGHT = 17
_CAPTION_LETTER = 6  # pixels, at most

Point = tuple[float, float]


class Canvas:
    """A picture with a title above and a caption below. Text is always escaped."""

    def __init__(self, title: str, caption: str, width: int, height: int) -> None:
        lines = textwrap.wrap(f"{caption} {NOTICE}", (width - 24) // _CAPTION_LETTER)
        whole = height + 14 * len(lines) + 12
        self._root = ElementTree.Element(
            "svg",
            {"class": "cemnode", "font-family": "sans-serif", "font-size": "13", "role": "img"},
            xmlns="http://www.w3.org/2000/svg",
            viewBox=f"0 0 {width} {whole}",
            width=str(width),
            height=str(whole),
        )
        self.add("title").text = _printable(title)
        self.add("rect", width=width, height=whole, fill="white")
        self.text((12, 24), title, font_size=15, font_weight="bold")
        for number, line in enumerate(lines, 1):
            self.text((12, height + 14 * number), line, font_size=11, fill=GREY)

    def add(self, tag: str, **attributes: str | float) -> ElementTree.Element:
        """Add an element. An underscore in an attribute's name stands for a hyphen."""
        written = {
            name.replace("_", "-"): value if isinstance(value, str) else f"{value:.5g}"
            for name, value in attributes.items()
        }
        return ElementTree.SubElement(self._root, tag, written)

    def text(self, at: Point, words: str, anchor: str = "start", **style: str | float) -> None:
        """Write one line, whose `start`, `middle` or `end` is `at`."""
        style = {"fill": INK, "text_anchor": anchor} | style
        self.add("text", x=at[0], y=at[1], **style).text = _printable(words)

    def line(self, points: Iterable[Point], colour: str = INK, **style: str | float) -> None:
        """Join the points."""
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        self.add("polyline", points=path, fill="none", stroke=colour, **style)

    def dot(self, at: Point, colour: str, radius: float = 4) -> None:
        """Mark a point."""
        self.add("circle", cx=at[0], cy=at[1], r=radius, fill=colour)

    def ring(self, at: Point, colour: str, radius: float) -> None:
        """Mark a point, and leave what is under it in sight."""
        self.add("circle", cx=at[0], cy=at[1], r=radius, fill="none", stroke=colour, stroke_width=2)

    def __str__(self) -> str:
        return ElementTree.tostring(self._root, encoding="unicode")


@dataclass(frozen=True)
class Axes:
    """A rectangle of a canvas in which x runs from 0 to 1 rightwards, and y upwards."""

    canvas: Canvas
    left: float
    top: float
    width: float
    height: float

    def at(self, x: float, y: float) -> Point:
        """The place on the canvas."""
        return self.left + x * self.width, self.top + (1 - y) * self.height

    def line(self, points: Iterable[Sequence[float]], colour: str, **style: str | float) -> None:
        """Join x, y points."""
        self.canvas.line((self.at(x, y) for x, y in points), colour, **style)

    def grid(self, across: Mapping[float, str], up: Mapping[float, str]) -> None:
        """Draw a labelled line at each of these places."""
        for x, label in across.items():
            self.line([(x, 0), (x, 1)], PALE)
            below = self.at(x, 0)[0], self.top + self.height + 16
            self.canvas.text(below, label, "middle", font_size=11)
        for y, label in up.items():
            self.line([(0, y), (1, y)], PALE)
            self.canvas.text((self.left - 6, self.at(0, y)[1] + 4), label, "end", font_size=11)

    def name(self, across: str, up: str, margin: float = 36) -> None:
        """Write the axes' titles; that of y is `margin` pixels to their left."""
        self.canvas.text((self.at(0.5, 0)[0], self.top + self.height + 36), across, "middle")
        x, y = self.at(-margin / self.width, 0.5)
        self.canvas.text((x, y), up, "middle", transform=f"rotate(-90 {x:g} {y:g})")


def is_own(document: bytes) -> bool:
    """Whether a file begins as a `Canvas` does, and so may be replaced."""
    return document.startswith(b'<svg class="cemnode"')


def _printable(words: str) -> str:
    """A header may hold control characters, which XML cannot."""
    return "".join(letter if letter.isprintable() else " " for letter in words)
