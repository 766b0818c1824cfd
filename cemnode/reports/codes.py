"""Coded concepts. DICOM has none for BPE or suspicion scores, so those are in a private scheme."""

import re
from typing import NamedTuple

from cemnode.study.position import VIEWS

SCHEME = "99CEMNODE"


class Code(NamedTuple):
    """Importing pydicom's own would load all its dictionaries of concepts."""

    value: str
    scheme: str
    meaning: str


def private(meaning: str, value: str | None = None) -> Code:
    return Code(value or re.sub(r"\W+", "_", meaning.upper())[:16], SCHEME, meaning)


def view_code(view: str) -> Code:
    value, _, meaning = VIEWS[view]
    return Code(value, "SCT", meaning)


def bpe_grade(level: str) -> Code:
    return private(level.capitalize(), f"BPE_{level.upper()}")


BPE = private("Background parenchymal enhancement", "BPE")
SUSPICION_SCORE = private("Suspicion score (research)", "SUSPICION")
BREAST_SCORE = private("Breast suspicion score", "BREAST_SUSPICION")
BOX_SIDES = private("Box long side", "BOX_LONG"), private("Box short side", "BOX_SHORT")
ASSESSMENT = private("Assessment")
NOT_ASSESSED = private("Not assessed")

BREAST = Code("76752008", "SCT", "Breast")
SOURCE = Code("260753009", "SCT", "Source")
FINDING_SITE = Code("363698007", "SCT", "Finding Site")
LESION = Code("52988006", "SCT", "Lesion")
SIDES = {
    "L": Code("7771000", "SCT", "Left"),
    "R": Code("24028007", "SCT", "Right"),
    "B": Code("51440002", "SCT", "Bilateral"),
}
BREASTS = {
    "L": Code("80248007", "SCT", "Left breast"),
    "R": Code("73056007", "SCT", "Right breast"),
    "B": Code("63762007", "SCT", "Both breasts"),
}
IMAGING_PROCEDURE = Code("363679005", "SCT", "Imaging procedure")
QUALITATIVE_EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
SOURCE_FOR_PROCESSING = Code("121322", "DCM", "Source image for image processing operation")
LATERALITY = Code("272741003", "SCT", "Laterality")
IMAGE_VIEW = Code("111031", "DCM", "Image View")
LANGUAGE = Code("121049", "DCM", "Language of Content Item and Descendants")
ENGLISH = Code("en-US", "RFC5646", "English (United States)")
REPLACED_REPORT = Code("121360", "DCM", "Replaced report")
ZERO_TO_ONE = Code("{0:1}", "UCUM", "range: 0:1")
MILLIMETER = Code("mm", "UCUM", "millimeter")
PERCENT = Code("%", "UCUM", "Percent")


def dcm(value: str, meaning: str) -> Code:
    return Code(value, "DCM", meaning)
