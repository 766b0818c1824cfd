"""What the columns of a sheet hold, from their headings."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum, auto

from cemnode.analysis.results import BPE_LEVELS
from cemnode.evaluation.sheets.diagnoses import read_diagnosis
from cemnode.evaluation.sheets.options import IGNORE, squeezed, words


class Field(StrEnum):
    """What a column can hold. Each value is also a heading for it."""

    PATIENT_ID = auto()
    ACCESSION = auto()
    STUDY_UID = auto()
    IMAGE_UID = auto()
    STUDY_DATE = auto()
    OUTCOME_DATE = auto()
    DATE = auto()  # of the study in a label sheet, and of the outcome in an outcome sheet
    SIDE = auto()
    VIEW = auto()
    READER = auto()
    PATHOLOGY = auto()
    FOLLOW_UP = auto()
    CANCER = auto()  # yes or no
    BASIS = auto()  # whether a diagnosis rests on tissue or on follow-up
    BIOPSIED = auto()
    BPE = auto()
    BIRADS = auto()
    LESION_TYPE = auto()
    DENSITY = auto()
    AGE = auto()
    SITE = auto()
    FOLD = auto()
    X0 = auto()
    Y0 = auto()
    X1 = auto()
    Y1 = auto()
    X2 = auto()  # where these two exist, x1 and y1 are the first corner
    Y2 = auto()
    X_CENTRE = auto()
    Y_CENTRE = auto()
    WIDTH = auto()
    HEIGHT = auto()


IDENTIFIERS = (Field.IMAGE_UID, Field.STUDY_UID, Field.PATIENT_ID, Field.ACCESSION)
DATES = (Field.STUDY_DATE, Field.OUTCOME_DATE, Field.DATE)
DIAGNOSES = (Field.PATHOLOGY, Field.FOLLOW_UP, Field.CANCER)
VIEWS = ("cc", "mlo", "ml", "lm", "xccl", "xccm")

_NUMBER = "(?:id|number|num|nr|no)"
_EXAM = "(?:study|exam|examination|imaging|ces?m|mammogram|mammo|scan|acquisition)"
_SAMPLE = "(?:(?:core|needle)?biopsy|bx|core|vab|surgery|surgical|excision)"
_PATHOLOGY = "(?:(?:histo)?pathology|histology|histo|path|diagnosis|dx|outcome|result)"
_BOX = "(?:b?box|roi|lesion)?"
# Patterns for a heading in lower case, without spaces and signs.
_HEADINGS = {
    Field.PATIENT_ID: f"(?:patient|pat|pt|hospital|medicalrecord){_NUMBER}|(?:patient)?mrn|pid",
    Field.ACCESSION: f"(?:accession|acc){_NUMBER}?",
    Field.STUDY_UID: "study(?:instance)?uid",
    Field.IMAGE_UID: "(?:image|sop|sopinstance|instance)uid",
    Field.STUDY_DATE: f"{_EXAM}date|dateof{_EXAM}",
    Field.OUTCOME_DATE: f"(?:dateof(?=.)|(?=.*date$))(?:{_SAMPLE}|{_PATHOLOGY}|followup|fu|report|"
    "procedure|specimen|collection)(?:date)?",
    Field.SIDE: "(?:breast|lesion|biopsy|image)?(?:side|laterality)|breast|lat|lr|rl|leftright",
    Field.VIEW: "view(?:position)?|projection",
    Field.READER: f"(?:reader|rater|radiologist|observer|annotator)(?:name|{_NUMBER})?",
    Field.PATHOLOGY: f"(?:final)?{_SAMPLE}?{_PATHOLOGY}(?:result|diagnosis)?\\d?|label|class|"
    "classification|groundtruth|b(?:category|code)",
    Field.FOLLOW_UP: "(?:followup|fu)(?:result|outcome|status)?",
    Field.CANCER: "(?:is|has)?(?:cancer|malignant|malignancy)",
    Field.BASIS: "(?:outcome|result)?(?:basis|source|type|kind|method)|procedure|evidence|"
    "referencestandard",
    Field.BIOPSIED: "biopsied|biopsy(?:done|performed)?",
    Field.BPE: "(?:bpe|backgroundparenchymalenhancement)(?:grade|level|category|score)?",
    Field.BIRADS: "birads(?:category|score|assessment)?",
    Field.LESION_TYPE: "(?:lesion|enhancement)type",
    Field.DENSITY: "(?:breast|acr)?density(?:acr)?",
    Field.AGE: "(?:patient)?age(?:years)?",
    Field.SITE: "site|centre|center|hospital|institution",
    Field.X0: f"{_BOX}(?:x0?|xmin|minx|xleft)",
    Field.Y0: f"{_BOX}(?:y0?|ymin|miny|ytop)",
    Field.X1: f"{_BOX}(?:x1|xmax|maxx|xright)",
    Field.Y1: f"{_BOX}(?:y1|ymax|maxy|ybottom)",
    Field.X_CENTRE: f"{_BOX}(?:xcent(?:re|er)|cent(?:re|er)x|cx|xc)",
    Field.Y_CENTRE: f"{_BOX}(?:ycent(?:re|er)|cent(?:re|er)y|cy|yc)",
    Field.WIDTH: f"{_BOX}(?:width|w)",
    Field.HEIGHT: f"{_BOX}(?:height|h)",
}
# Columns that neither narrow nor change a label.
_HARMLESS = re.compile(
    "(?:patient|first|last|given|family|full|sur|fore)?name|initials|dob|dateofbirth|birthdate|sex|"
    "gender|(?:notes?|comments?|remarks?)\\d*|referrer|referring(?:physician|doctor)|pathologist|"
    f"surgeon|row|index|nr|no|n|(?:row|case|subject|study|lesion|specimen|lab|record){_NUMBER}|"
    "unnamed0|(?:lesion|tumou?r)?size(?:mm|cm)?|(?:tumou?r|nuclear|histological)?grade|er|pg?r|"
    "her2|ki67|quadrant|indication|biopsy(?:type|method)|manufacturer|scanner"
)
_SIDES = {
    "L": ("l", "lt", "left", "links", "gauche", "izquierda", "sinistra", "esquerda"),
    "R": ("r", "rt", "right", "rechts", "droit", "droite", "derecha", "destra", "direita"),
}
_SIDE_OF = {word: side for side, spellings in _SIDES.items() for word in spellings}
_READER_TITLE = "(?:reader|rater|reading|read|radiologist|observer) "
# D, G, E, I and S alone are sides in other languages.
_NUMBERED_READER = re.compile(rf"{_READER_TITLE}[a-z]|(?:{_READER_TITLE})?(?:r ?)?\d\d?|[abc]")
# After BPE, these words show that a column is not one reader's grade of this exam.
_NO_READER = re.compile(
    r"[a-z]|\d+|consensus|final|majority|mean|median|average|max|min|overall|prior|previous|old|"
    "baseline|pre|post|before|after|next|follow|early|late|delayed|ai|model|auto|predicted|"
    "prediction|cemnode|mri?|le|rec|ces?m|contralateral|ipsilateral|other|affected|healthy|li|re|"
    r"dx|sx|sin|dex|lft|rgt|rht|izq|der|dcha|dir|esq|linke[rs]?|rechte[rs]?|linker\w+|rechter\w+|"
    r"index|target|normal|dominant|worst|highest|bilateral|both|oblique|cranio\w+|medio\w+|"
    r"a?symmetr\w+|noise|artefacts?|artifacts?|quality|extent|intensity|pattern|report\w*"
)


@dataclass(frozen=True)
class Column:
    """A column's meaning. A heading may tie it to a side, a view or a reader."""

    heading: str
    field: Field | None  # None if it has no bearing on labels
    side: str = ""
    view: str = ""
    reader: str = ""


def read_sides(text: str) -> tuple[str, ...] | None:
    """The breasts that `text` names, or None if it is no side."""
    named = [word for word in words(text) if word not in ("breast", "breasts", "side", "and")]
    if named in (["both"], ["bilateral"], ["bilat"], ["b"]):
        return ("L", "R")
    if named and all(word in _SIDE_OF for word in named):
        return tuple(sorted({_SIDE_OF[word] for word in named}))
    return None


def mentions_side(text: str) -> bool:
    """Whether a whole word of `text` is a side, initials apart."""
    return any(word in _SIDE_OF for word in words(text) if len(word) > 2)


def field_of(heading: str) -> Field | None:
    """The field that a heading names without a side, view or reader."""
    key = squeezed(re.sub(r"\((?:px|pixels|[ymd/.-]{6,}|y/n|yes/no|l/r)\)$", "", heading.lower()))
    if heading.endswith("#"):
        key += "number"
    for field in Field:
        if key == squeezed(field) or re.fullmatch(_HEADINGS.get(field, "(?!)"), key):
            return field
    return None


def read_heading(heading: str, cells: Sequence[str], is_mapped: bool) -> Column | None:
    """What a column with these filled `cells` holds, or None if that is not certain.

    A heading that `is_mapped` comes from the user, who is trusted with the names of readers.
    """
    if field := field_of(heading):
        return Column(heading, field)
    if squeezed(heading) == IGNORE:
        return Column(heading, None)
    if _HARMLESS.fullmatch(squeezed(heading)) or heading == "#":
        return None if all(map(_is_label, cells)) else Column(heading, None)
    column, rest = _without_position(heading)
    field = field_of(rest) if rest else Field.PATHOLOGY  # as in a column "Left breast"
    if field in (*DIAGNOSES, Field.BIOPSIED, Field.BPE, Field.BIRADS, Field.LESION_TYPE):
        return replace(column, field=field) if column.side or column.view else None
    reader = re.sub(r"^bpe ?(?:grade|level|score)?|bpe$", "", rest).strip()
    if reader == rest or not (is_mapped or _is_reader(reader, cells)):
        return None
    name = re.sub(f"^{_READER_TITLE}", "", reader)
    return replace(column, field=Field.BPE, reader=_as_written(name, heading))


def _is_reader(name: str, cells: Sequence[str]) -> bool:
    """A name cannot be told from "confidence" by its looks, but a column of grades in words can."""
    if _NUMBERED_READER.fullmatch(name):
        return True
    are_grades = all(cell.casefold() in BPE_LEVELS for cell in cells)
    # Of several words, one may be a side in a language that is not known here.
    name = re.sub(f"^(?:{_READER_TITLE}|dr )", "", name)
    return are_grades and " " not in name and not _NO_READER.fullmatch(name)


def _without_position(heading: str) -> tuple[Column, str]:
    """The side and view in a heading, and its other words."""
    text = " ".join(words(re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=BPE)(?=[A-Z])", " ", heading)))
    text = re.sub(rf"\b([lr])({'|'.join(VIEWS)})\b", r"\1 \2", text)
    # R1 is a reader, and so is "reader R".
    parts = re.sub(r"\b(reader|rater|dr) (?=\w)", r"\1_", re.sub(r"\br (?=\d)", "r", text)).split()
    sides = [part for part in parts if part in _SIDE_OF]
    views = [part for part in parts if part in VIEWS]
    if len(sides) > 1 or len(views) > 1:
        return Column(heading, None), "?"
    rest = [part for part in parts if part not in (*sides, *views, "breast", "side")]
    column = Column(heading, None, "".join(map(_SIDE_OF.__getitem__, sides)), "".join(views))
    return column, " ".join(rest).replace("_", " ")


def _as_written(name: str, heading: str) -> str:
    spellings = re.findall(r"[\W_]*".join(name.split()), heading, re.IGNORECASE)
    return spellings[-1] if spellings else name


def _is_label(cell: str) -> bool:
    is_side = mentions_side(cell) and read_sides(cell)
    return bool(is_side or read_diagnosis(cell) or cell.casefold() in BPE_LEVELS)
