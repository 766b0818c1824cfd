"""The coded concepts that several outputs share, and the project's private ones."""

from enum import Enum
from functools import cache

from highdicom.sr import CodedConcept
from pydicom.sr.codedict import Collection

from cemnode.analysis.results import Depth, LesionType, Quadrant
from cemnode.reports.wording import Heading
from cemnode.study.position import MODIFIERS, VIEWS

PRIVATE_SCHEME = "99CEMNODE"
_MODIFIER_MEANINGS = {code.value: code.meaning for code in Collection("CID4015").concepts.values()}


class PrivateCode(Enum):
    """The value and meaning of each concept that DICOM has no code for. Values never change."""

    SUSPICION_SCORE = "SUSPICION", "Suspicion score (research)"
    BREAST_SCORE = "BREAST_SUSPICION", "Breast suspicion score"
    BOX_LONG_SIDE = "BOX_LONG", "Box long side"
    BOX_SHORT_SIDE = "BOX_SHORT", "Box short side"
    BPE = "BPE", "Background parenchymal enhancement"
    BPE_MINIMAL = "BPE_MINIMAL", "Minimal"
    BPE_MILD = "BPE_MILD", "Mild"
    BPE_MODERATE = "BPE_MODERATE", "Moderate"
    BPE_MARKED = "BPE_MARKED", "Marked"
    ASSESSMENT = "ASSESSMENT", "Assessment"
    NOT_ASSESSED = "NOT_ASSESSED", "Not assessed"
    EXAM_SCORE = "EXAM_SUSPICION", "Exam suspicion score"
    LESION_COUNT = "LESION_COUNT", "Number of lesions"
    EXTENT = "EXTENT", "Extent of lesions"
    ENHANCEMENT = "ENHANCEMENT", "Type of enhancement"
    MASS = "MASS", "Enhancing mass"
    NON_MASS = "NON_MASS", "Non-mass enhancement"
    VIEWER_LABEL = "VIEWER_LABEL", "Measurement Group"  # OHIF looks for these very words


# Indexed by `Bpe.grade`.
BPE_GRADES = (
    PrivateCode.BPE_MINIMAL,
    PrivateCode.BPE_MILD,
    PrivateCode.BPE_MODERATE,
    PrivateCode.BPE_MARKED,
)


@cache
def concept(value: str, scheme: str, meaning: str) -> CodedConcept:
    """A coded concept that all its users share, and so must not change."""
    return CodedConcept(value, scheme, meaning)


def dcm(value: str, meaning: str) -> CodedConcept:
    """A concept of DICOM's own scheme."""
    return concept(value, "DCM", meaning)


def sct(value: str, meaning: str) -> CodedConcept:
    """A concept of SNOMED CT."""
    return concept(value, "SCT", meaning)


def private(code: PrivateCode | Heading) -> CodedConcept:
    """A concept of the private scheme."""
    value, meaning = code.value
    return concept(value, PRIVATE_SCHEME, meaning)


def view_code(view: str) -> CodedConcept:
    """The concept in CID 4014 for the name of a view, such as "CC"."""
    value, _, meaning = VIEWS[view]
    return sct(value, meaning)


def modifier_code(modifier: str) -> CodedConcept | None:
    """The concept in CID 4015 for a view modifier, or None if it has none."""
    if modifier not in MODIFIERS:
        return None
    value, _ = MODIFIERS[modifier]
    return sct(value, _MODIFIER_MEANINGS[value])


BREAST = sct("76752008", "Breast")
SOURCE = sct("260753009", "Source")
LESION = sct("52988006", "Lesion")
LATERALITY = sct("272741003", "Laterality")
SIDES = {
    "L": sct("7771000", "Left"),
    "R": sct("24028007", "Right"),
    "B": sct("51440002", "Bilateral"),
}
BREASTS = {
    "L": sct("80248007", "Left breast"),
    "R": sct("73056007", "Right breast"),
    "B": sct("63762007", "Both breasts"),
}
ENHANCEMENTS = {
    LesionType.MASS: private(PrivateCode.MASS),
    LesionType.NON_MASS: private(PrivateCode.NON_MASS),
}
QUADRANTS = {
    Quadrant.UPPER_OUTER: sct("76365002", "Upper outer quadrant of breast"),
    Quadrant.UPPER_INNER: sct("77831004", "Upper inner quadrant of breast"),
    Quadrant.LOWER_OUTER: sct("33564002", "Lower outer quadrant of breast"),
    Quadrant.LOWER_INNER: sct("19100000", "Lower inner quadrant of breast"),
    Quadrant.CENTRAL: sct("129786000", "Central region of breast"),
}
DEPTHS = {
    Depth.ANTERIOR: sct("255549009", "Anterior"),
    Depth.MIDDLE: concept("C25569", "NCIt", "Middle"),
    Depth.POSTERIOR: sct("255551008", "Posterior"),
}
LONG_AXIS = sct("103339001", "Long axis")
NIPPLE_DISTANCE = dcm("121242", "Distance from nipple")
COMMENT = dcm("121106", "Comment")
IMAGING_PROCEDURE = sct("363679005", "Imaging procedure")
QUALITATIVE_EVALUATIONS = concept("C0034375", "UMLS", "Qualitative Evaluations")
SOURCE_FOR_PROCESSING = dcm("121322", "Source image for image processing operation")
IMAGE_LIBRARY = dcm("111028", "Image Library")
IMAGE_VIEW = dcm("111031", "Image View")
LANGUAGE = dcm("121049", "Language of Content Item and Descendants")
ENGLISH = concept("en-US", "RFC5646", "English (United States)")
ZERO_TO_ONE = concept("{0:1}", "UCUM", "range: 0:1")
MILLIMETER = concept("mm", "UCUM", "millimeter")
COUNT = concept("{lesions}", "UCUM", "lesions")
PERCENT = concept("%", "UCUM", "Percent")
