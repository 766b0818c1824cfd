"""The roles of images, and the site rules that give them. Settings need these without pydicom."""

from enum import StrEnum
from typing import Literal

from pydantic import Field, field_validator, model_validator

from cemnode.settings_file import Strict
from cemnode.study.position import VIEWS


class Role(StrEnum):
    """The images of one contrast-enhanced exposure, and `OTHER` for all else."""

    LOW_ENERGY = "LE"
    HIGH_ENERGY = "HE"
    RECOMBINED = "REC"
    OTHER = "other"


class SiteRule(Strict):
    """Gives a role, side or view to mammograms in which each attribute fits its `match` pattern."""

    role: Role | None = None
    side: Literal["L", "R"] | None = None
    view: str | None = None
    match: dict[str, str] = Field(min_length=1)

    @field_validator("role", mode="before")
    @classmethod
    def _any_letter_case(cls, role: object) -> object:
        return {known.casefold(): known for known in Role}.get(str(role).casefold(), role)

    @field_validator("side", "view", mode="before")
    @classmethod
    def _in_capitals(cls, value: object) -> object:
        return value.upper() if isinstance(value, str) else value

    @field_validator("view")
    @classmethod
    def _known_view(cls, view: str | None) -> str | None:
        if view is not None and view not in VIEWS:
            raise ValueError(f"must be one of {', '.join(VIEWS)}")
        return view

    @field_validator("match")
    @classmethod
    def _known_keywords(cls, match: dict[str, str]) -> dict[str, str]:
        from pydicom.datadict import dictionary_VR, tag_for_keyword

        for keyword in match:
            if tag_for_keyword(keyword) is None or dictionary_VR(keyword) == "SQ":
                raise ValueError(f"{keyword} is not the keyword of a plain DICOM attribute")
        return match

    @model_validator(mode="after")
    def _gives_something(self) -> "SiteRule":
        if not (self.role or self.side or self.view):
            raise ValueError("a rule needs a role, a side or a view")
        return self
