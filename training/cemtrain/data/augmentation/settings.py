"""The `[augmentation]` table of a recipe."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat

from cemnode.settings_file import Strict

Share = Annotated[float, Field(ge=0, le=0.9)]


class Augmentation(Strict):
    """How strongly, or how often, each change is made."""

    rotation_degrees: NonNegativeFloat = 12
    zoom: NonNegativeFloat = 0.18  # largest change of scale along each axis, as a logarithm
    shift: NonNegativeFloat = 0.05  # of the picture's size
    deformation: NonNegativeFloat = 0.015  # typical displacement, of the picture's height
    contrast: NonNegativeFloat = 0.45  # largest change of contrast, as a logarithm
    noise: NonNegativeFloat = 3  # largest added standard deviation, in grey levels
    dose: NonNegativeFloat = 0  # largest change of an image's own noise, as a logarithm
    mirror: bool = False  # also flip left to right; images always flip top to bottom
    paste: Share = 0  # images that are given another's lesion; for a detector, normal ones only
    peripheral: Share = 0  # pasted lesions that go behind the nipple or under the skin
    further_foci: Share = 0  # detector only: malignant images that are offered a further focus
    enhancement: Share = 0  # images of minimal BPE that are given simulated BPE
    gland: Share = 0  # BPE only: of that BPE, the part that fills a gland with fat around it
    amplify: Share = 0  # BPE only: images whose own pattern and grade are scaled
    artefacts: Share = 0  # images with added noise; as many get motion ripple, and as many a rim
