"""Arrange pictures in rows and columns. Their pixels are copied once, when the sheet is drawn."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Rgb = NDArray[np.uint8]  # by row, column and colour

COLUMN_GAP = 6  # keeps two breasts that hang back to back apart


@dataclass(frozen=True)
class Block:
    """A black rectangle with pictures in it, each at its left and top."""

    width: int
    height: int
    pictures: Sequence[tuple[int, int, Rgb]] = ()

    @classmethod
    def of(cls, picture: Rgb) -> "Block":
        """A block that `picture` fills."""
        rows, columns, _ = picture.shape
        return cls(columns, rows, [(0, 0, picture)])

    def padded(self, left: int = 0, top: int = 0, right: int = 0, bottom: int = 0) -> "Block":
        """The block with black added at its edges."""
        moved = [(x + left, y + top, picture) for x, y, picture in self.pictures]
        return Block(left + self.width + right, top + self.height + bottom, moved)

    def drawn(self) -> Rgb:
        """The block as one picture."""
        canvas = blank(self.width, self.height)
        for x, y, picture in self.pictures:
            rows, columns, _ = picture.shape
            canvas[y : y + rows, x : x + columns] = picture
        return canvas


def blank(width: int, height: int) -> Rgb:
    """A black picture."""
    return np.zeros((height, width, 3), np.uint8)


def column(blocks: Sequence[Block]) -> Block:
    """The blocks from top to bottom, with their left edges in line."""
    pictures: list[tuple[int, int, Rgb]] = []
    top = 0
    for block in blocks:
        pictures += block.padded(top=top).pictures
        top += block.height
    return Block(max(block.width for block in blocks), top, pictures)


def row(blocks: Sequence[Block]) -> Block:
    """The blocks from left to right, with their tops in line."""
    pictures: list[tuple[int, int, Rgb]] = []
    left = 0
    for block in blocks:
        pictures += block.padded(left=left).pictures
        left += block.width + COLUMN_GAP
    return Block(left - COLUMN_GAP, max(block.height for block in blocks), pictures)
