"""Labels from drawings: which view each is on, and what its name says of it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np

from cemnode.evaluation.sheets.diagnoses import Diagnosis, read_diagnosis, worst
from cemnode.evaluation.sheets.options import IGNORE, SheetOptions, words
from cemtrain.data.dataset import Polygon
from cemtrain.data.drawings.in_archive import read_study_drawings
from cemtrain.data.drawings.shapes import Drawing, as_polygon
from cemtrain.data.labels.statements import GivenOutline, Statements, read_lesion_type
from cemtrain.data.site.archive import Archive, Found
from cemtrain.errors import DataError

UNNAMED = "unnamed"  # for --map: a drawing whose names state no pathology
ASPECT_TOLERANCE = 0.01

_NEUTRAL = re.compile(
    r"\b(?:segment(?:ation)?|lesion|tissue|roi|region|finding|mask|seg|label|tumou?r|neoplasm|primary|"
    r"enhancement|target|object|foreground|annotation|polygon|box)s?\b"
)
_LESION_TYPE = re.compile(r"\b(?:non ?mass|nme|mass)\b")
_UID = re.compile(r"\d+(?:\.\d+)+")


def add_archive_drawings(statements: Statements, archive: Archive, options: SheetOptions) -> None:
    """Add what people drew in the archive's reports and segmentations."""
    by_uid = {uid: found for found in archive.views for uid in found.image_uids}
    used = 0
    for files in archive.studies:
        study = read_study_drawings(files)
        views = [by_uid[file.header.uid] for file in files if file.header.uid in by_uid]
        for problem in study.problems:
            statements.reject(problem, views)
        statements.left_out += study.left_out
        for drawing in study.drawings:
            if found := by_uid.get(drawing.image):
                if _add(statements, found, drawing, options, may_scale=False):
                    used += 1
            else:
                statements.left_out["drawings that are on none of the views"] += 1
    if used:
        statements.notes.append(f"Drawings taken from DICOM SR and SEG in the archive: {used}.")


def add_exported_drawings(
    statements: Statements,
    drawings: Iterable[Drawing],
    views: Sequence[Found],
    options: SheetOptions,
) -> None:
    """Add drawings that name their image by a file name."""
    index = _FileIndex(views)
    for drawing in drawings:
        matched, rest = index.find(drawing.image)
        if len(matched) != 1:
            statements.reject(
                f"{drawing.place}: {drawing.image!r} fits {len(matched)} views; "
                "name it after the image_uid that cemtrain template lists",
                matched,
            )
            continue
        folders = PurePosixPath(drawing.image).parent.parts
        classes = [name for name in folders if read_diagnosis(options.rename(name) or name)]
        named = replace(drawing, names=(*drawing.names, *classes, *rest))
        _add(statements, matched[0], named, options, may_scale=True)


class _FileIndex:
    """The views by their images' UIDs, and by the ends of the paths of their DICOM files."""

    def __init__(self, views: Sequence[Found]) -> None:
        self._views: dict[tuple[str, ...], dict[Found, None]] = defaultdict(dict)
        for found in views:
            for uid in found.image_uids:
                self._views[uid,][found] = None
                for path in found.copies[uid]:
                    parts = (*path.parts[-4:-1], re.sub(r"(?i)\.(dcm|dicom|ima)$", "", path.name))
                    for start in range(len(parts)):
                        self._views[parts[start:]][found] = None

    def find(self, name: str) -> tuple[list[Found], list[str]]:
        """The views that a picture's name fits, and any words after the image's own name."""
        *folders, file = name.replace("\\", "/").split("/")
        stem = re.sub(r"(?i)([._](dcm|dicom|png|jpe?g|tiff?|bmp))+(\.rf\..*)?$", "", file)
        ends = [len(stem), *(gap.start() for gap in re.finditer(r"[-_ ]", stem))]
        for end in sorted(ends, reverse=True):
            parts = (*folders, stem[:end])
            for start in range(len(parts)):
                if views := self._views.get(parts[start:]):
                    return list(views), stem[end + 1 :].split(maxsplit=0)
        # Some tools put a number of their own in front.
        return [view for uid in _UID.findall(stem) for view in self._views.get((uid,), ())], []


def _add(
    statements: Statements, found: Found, drawing: Drawing, options: SheetOptions, may_scale: bool
) -> bool:
    """Returns whether the drawing became a label."""
    names = [_meaning(name, options) for name in drawing.names]
    try:
        if IGNORE not in names and not _diagnosis_in(names):
            names.append(options.rename(UNNAMED) or "")
        if IGNORE in names:
            statements.left_out["drawings that --map ignores"] += 1
            return False
        diagnosis = _diagnosis_in(names)
        outlines = _in_stored_pixels(drawing, found, may_scale)
    except DataError as error:
        statements.reject(f"{drawing.place}: {error}", [found])
        return False
    labels = statements.labels[found]
    labels.outlines += [GivenOutline(each, diagnosis, drawing.place) for each in outlines]
    kinds = _LESION_TYPE.findall(" ".join(words(" ".join(names))))
    labels.lesion_types.update(filter(None, map(read_lesion_type, kinds)))
    return True


def _meaning(name: str, options: SheetOptions) -> str:
    """After `--map`, in which `Segment` also stands for `Segment 2`."""
    return options.rename(name, _unnumbered(name)) or name


def _unnumbered(name: str) -> str:
    return re.sub(r"(?:^|[-_ #]+|(?<=[^\W\d]{2}))\d{1,4}$", "", name)


def _diagnosis_in(names: Sequence[str]) -> Diagnosis | None:
    diagnoses = set(filter(None, map(_diagnosis, names)))
    if len({each.is_cancer for each in diagnoses}) > 1:
        raise DataError(f"its names {', '.join(map(repr, names))} contradict each other")
    return worst(diagnoses)


def _diagnosis(name: str) -> Diagnosis | None:
    """None for a name such as `Lesion 2`. Raises `DataError` for one that is not understood."""
    spaced = re.sub(r"[-_]", " ", _unnumbered(name).casefold())
    rest = _LESION_TYPE.sub("", _NEUTRAL.sub("", spaced)).strip(" ,:")
    diagnosis = read_diagnosis(name) or read_diagnosis(rest)
    if rest and not diagnosis:
        raise DataError(
            f"its name {name[:80]!r} is not known; say what it means with --map "
            "'NAME=malignant', =benign, =lesion or =ignore"
        )
    return diagnosis


def _in_stored_pixels(drawing: Drawing, found: Found, may_scale: bool) -> list[Polygon]:
    """A picture may have been exported smaller, but not cropped."""
    rows, columns = found.header.shape
    canvas = drawing.canvas or (rows, columns)
    scale = np.array([columns / canvas[1], rows / canvas[0]])
    is_scaled = may_scale and abs(scale[0] / scale[1] - 1) < ASPECT_TOLERANCE
    if canvas != (rows, columns) and not is_scaled:
        raise DataError(
            f"it was drawn on {canvas[1]} by {canvas[0]} pixels, "
            f"but the image has {columns} by {rows}"
        )
    return [as_polygon(outline * scale) for outline in map(np.array, drawing.outlines)]
