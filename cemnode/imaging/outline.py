"""The outline of the breast and the side of its chest wall, found on a coarse grid."""

import cv2
import numpy as np

from cemnode.errors import UnusableImage
from cemnode.imaging.frame import Orientation, Picture

MIN_BREAST_SHARE = 0.01  # of the matrix; burned-in text alone stays below it


def outline_breast(tissue: Picture, stated: Orientation | None) -> tuple[Picture, Orientation]:
    """Reduce a tissue mask to the breast, leaving out labels and markers that do not touch it.

    `stated` is the header's orientation. The pixels decide when it is absent or plainly wrong.
    """
    square = np.ones((3, 3), np.uint8)
    joined = cv2.morphologyEx(tissue, cv2.MORPH_CLOSE, square)
    solid = cv2.morphologyEx(joined, cv2.MORPH_OPEN, square)
    count, labels = cv2.connectedComponents(solid)
    areas = np.bincount(np.asarray(labels, np.int32).ravel())[1:]
    if count < 2 or areas.max() < MIN_BREAST_SHARE * tissue.size:
        raise UnusableImage("the image is blank: no breast was found in it")
    body = (labels == 1 + areas.argmax()).astype(np.uint8)
    x, y, width, height = cv2.boundingRect(body)
    orientation = _orient(body[y : y + height, x : x + width], stated)

    # A dark skin fold can cut the axilla off. Unlike a label, it is large and at the chest wall.
    wall = int(orientation.apply(body).any(axis=0).argmax())
    at_wall = np.unique(orientation.apply(labels)[:, wall : wall + 4])
    keep = np.zeros(count, np.uint8)
    keep[[label for label in at_wall if label and areas[label - 1] > 0.03 * areas.max()]] = 255
    return fill_to_chest_wall(keep[np.asarray(labels, np.int32)], orientation), orientation


def fill_to_chest_wall(mask: Picture, orientation: Orientation) -> Picture:
    """Add what lies between the skin and the chest wall: tissue that looks like background."""
    x, y, width, height = cv2.boundingRect(mask)
    inner = np.s_[y : y + height, x : x + width]
    from_skin = orientation.apply(mask[inner])[:, ::-1]
    filled = np.zeros_like(mask)
    filled[inner] = orientation.undo(np.maximum.accumulate(from_skin, axis=1)[:, ::-1])
    return filled


def _orient(body: Picture, stated: Orientation | None) -> Orientation:
    """The chest wall is the side of the bounding box along which most tissue lies."""

    def contact(orientation: Orientation) -> float:
        turned = orientation.apply(body)
        depth = max(1, turned.shape[1] // 25)
        return float(turned[:, :depth].any(axis=1).mean())

    # A large breast also runs off the top of an MLO, but it is longer along the chest wall.
    sideways = body.shape[1] > 1.15 * body.shape[0]
    sides = [
        Orientation(transpose, mirror) for transpose in (False, True) for mirror in (False, True)
    ]
    seen = max(sides, key=lambda side: contact(side) * (1 if side.transpose == sideways else 0.75))
    return stated if stated and contact(stated) >= 0.7 * contact(seen) else seen
