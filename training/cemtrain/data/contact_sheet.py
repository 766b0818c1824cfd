"""A page of every view with its lesions as they were given, to look for misplaced ones."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from cemnode.analysis.results import BPE_LEVELS, NOTICE
from cemnode.imaging.frame import Picture
from cemtrain.data.dataset import Case, CaseSet, Polygon
from cemtrain.data.drawings.shapes import rectangle
from cemtrain.data.lesions import MERGE_GAP, OutlinedLesion, lesions_of
from cemtrain.data.overview import counts, import_notes, remarks
from cemtrain.data.pictures import extent_of
from cemtrain.output_folder import OutputFolder
from cemtrain.pages import render
from cemtrain.progress import for_each

PAGE_FILE = "contact-sheet.html"
DRAWN_ROWS = 1000
SHOWN_ROWS = 640
COLOURS = {"malignant": (0, 94, 255), "benign": (233, 180, 86), "normal": (170, 170, 170)}  # BGR
MERGED_COLOUR = (255, 255, 255)


class Section(Enum):
    """The page's parts, with those that most need a look first."""

    CHANGED = "Merged or dropped"
    DRAWN = "Used as drawn"
    NOT_DRAWN = "A lesion that nobody drew"
    REFUSED = "Refused by the node"
    OTHER = "No lesion"


@dataclass(frozen=True)
class Tile:
    """One view on the page."""

    case: Case
    jpeg: bytes
    columns: int  # as shown
    changes: list[str]  # what training and scoring do otherwise than as given

    @property
    def section(self) -> Section:
        """Where it is listed."""
        if self.case.is_refused:
            return Section.REFUSED
        if self.changes:
            return Section.CHANGED
        if self.case.outlines:
            return Section.DRAWN
        return (
            Section.NOT_DRAWN if self.case.pathology in ("malignant", "benign") else Section.OTHER
        )


def write_contact_sheet(dataset: CaseSet, out: Path) -> Path:
    """Write the page and its pictures into `out`, and return the page's path."""
    tiles = for_each(dataset.cases, partial(_tile, dataset), "Drawing")
    files = {f"thumbnails/{number}.jpg": tile.jpeg for number, tile in enumerate(tiles)}
    named = list(zip(files, tiles, strict=True))
    values = {
        "notice": NOTICE,
        "tables": {"Counts": counts(dataset)},
        "notes": [*remarks(dataset), *import_notes(dataset)],
        "sections": {s: [each for each in named if each[1].section is s] for s in Section},
        "levels": BPE_LEVELS,
        "rows": SHOWN_ROWS,
        "gap": f"{MERGE_GAP:.0%}",
    }
    files[PAGE_FILE] = render(PAGE_FILE, values).encode()
    OutputFolder(out, is_private=True).write(files)
    return out / PAGE_FILE


def _tile(dataset: CaseSet, case: Case) -> Tile:
    picture = dataset.picture(case.recombined)
    height, width = extent_of(case, picture.shape) or picture.shape
    size = max(1, round(DRAWN_ROWS * width / height)), DRAWN_ROWS
    method = cv2.INTER_AREA if picture.shape[0] > DRAWN_ROWS else cv2.INTER_CUBIC
    canvas = cv2.cvtColor(cv2.resize(picture, size, interpolation=method), cv2.COLOR_GRAY2BGR)
    lesions = lesions_of(case, picture.shape)
    if not case.is_refused:  # its picture is blank
        _draw(np.asarray(canvas, np.uint8), case, lesions, np.divide(size, picture.shape[::-1]))
    jpeg = cv2.imencode(".jpg", canvas, [cv2.IMWRITE_JPEG_QUALITY, 88])[1].tobytes()
    return Tile(case, jpeg, round(SHOWN_ROWS * width / height), list(_changes(case, lesions)))


def _draw(canvas: Picture, case: Case, lesions: list[OutlinedLesion], scale: np.ndarray) -> None:
    def trace(outline: Polygon, colour: tuple[int, int, int], thickness: int) -> np.ndarray:
        points = np.rint(outline * scale).astype(np.int32)
        cv2.polylines(canvas, [points], True, colour, thickness, cv2.LINE_AA)
        return points

    for lesion in lesions:
        if len(lesion.outlines) > 1:
            trace(rectangle(*lesion.box), MERGED_COLOUR, 1)
    colours = [COLOURS[case.pathology or "normal"]] * len(case.outlines)
    colours += [COLOURS["benign"]] * len(case.benign_outlines)
    for index, outline in enumerate([*case.outlines, *case.benign_outlines]):
        points = trace(outline, colours[index], 2)
        top = points[points[:, 1].argmin()] - (0, 8)
        x, y = top.clip((4, 26), (max(4, canvas.shape[1] - 36), DRAWN_ROWS)).tolist()
        cv2.putText(
            canvas, str(index + 1), (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.9, colours[index], 2
        )


def _changes(case: Case, lesions: list[OutlinedLesion]) -> Iterator[str]:
    drawn = len(case.outlines)
    for lesion in lesions:
        if len(lesion.outlines) > 1:
            numbers = [n for n, each in enumerate(case.outlines, 1) if each in lesion.outlines]
            yield f"Merged into one lesion: {_listed(numbers)}."
    if case.outlines and not lesions:
        yield f"Dropped, as the view is normal: {_listed(range(1, drawn + 1))}."
    if case.benign_outlines:
        numbers = list(range(drawn + 1, drawn + len(case.benign_outlines) + 1))
        yield f"Dropped, as benign beside a cancer: {_listed(numbers)}."


def _listed(numbers: Iterable[int]) -> str:
    return ", ".join(map(str, numbers))
