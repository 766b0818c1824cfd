"""Read a lesion's description from the CDD-CESM radiologists' findings."""

import re

from cemnode.evaluation.label_sheets import Row
from cemtrain.data.dataset import Descriptor, LesionType


def lesion_type(findings: str) -> LesionType | None:
    """From the free text. As in Ripaud et al., non-mass wins where both are named."""
    stated = re.sub(r"\bno\b[^$,]*|non.?enhanc\w* mass", "", findings.lower())
    if re.search(r"non.?mass|segmental|regional", stated):
        return "non-mass"
    return "mass" if "mass" in stated else None


def descriptors(findings: str, mass: Row | None) -> dict[Descriptor, bool]:
    """What is stated of an image with a lesion. `mass` is its row among the enhancing masses."""
    text = findings.lower()
    # Several findings are separated by a dollar sign.
    absent = [re.search(r"non.?enhanc|no enhanc|no mass", part) for part in text.split("$")]
    stated = {Descriptor.NO_ENHANCEMENT: all(absent)}
    if kind := lesion_type(findings):
        stated[Descriptor.MASS] = kind == "mass"
    margin = mass["Mass margin"].lower() if mass else ""
    if re.search("circumscribed|irregular|sp[ei]culated", margin):
        stated[Descriptor.CIRCUMSCRIBED] = not re.search("irregular|sp[ei]culated", margin)
        stated[Descriptor.SPICULATED] = bool(re.search("sp[ei]culated", margin))
    pattern = mass["Mass density/enhancement pattern"].lower() if mass else ""
    if re.search("heterogen|homogen|rim", f"{pattern} {text}"):
        stated[Descriptor.HETEROGENEOUS] = bool(re.search(r"heterogen|\brim", f"{pattern} {text}"))
    return stated
