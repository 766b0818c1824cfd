"""The table `[evaluation]`, which turns on the keeping of exams."""

import re
from typing import Annotated, Self
from urllib.parse import quote, urlsplit

from pydantic import AfterValidator, Field, PositiveInt, model_validator

from cemnode.config.fields import Location
from cemnode.settings_file import Strict

_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_VIEWER_FIELDS = ("study_uid", "accession", "patient_id")
_SCRIPT_SCHEMES = ("javascript", "data", "vbscript")


def _viewer_url(url: str) -> str:
    url = url.strip()
    if urlsplit(url).scheme in ("", *_SCRIPT_SCHEMES):
        raise ValueError("a link starts with https://, http:// or the viewer's own scheme")
    named = set(_PLACEHOLDER.findall(url))
    if not named or not named <= set(_VIEWER_FIELDS):
        raise ValueError("name the study in it with {study_uid}, {accession} or {patient_id}")
    return url


class ShadowSettings(Strict):
    """Bundles that are tried on every exam and send nothing. One that is left out is the node's."""

    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,47}$")
    detector: Location | None = None
    bpe: Location | None = None

    @model_validator(mode="after")
    def _has_a_bundle(self) -> Self:
        if not (self.detector or self.bpe):
            raise ValueError("give its detector, its bpe or both")
        return self


class EvaluationSettings(Strict):
    """The table `[evaluation]`."""

    keep_days: float = Field(default=1096, gt=0, allow_inf_nan=True)
    crop_pixels: int = Field(default=1536, ge=256, le=8000)  # along the longer side
    viewer_url: Annotated[str, AfterValidator(_viewer_url)] | None = None
    readers_per_exam: PositiveInt | None = None
    pathology_days_before: int = Field(default=90, ge=0, le=3650)
    pathology_days_after: int = Field(default=365, ge=0, le=3650)
    follow_up_days: int = Field(default=330, ge=0, le=3650)
    shadows: tuple[ShadowSettings, ...] = ()

    @model_validator(mode="after")
    def _distinct_shadows(self) -> Self:
        if len({shadow.name for shadow in self.shadows}) < len(self.shadows):
            raise ValueError("shadows: two have the same name")
        return self

    def viewer_link(self, study_uid: str, accession: str, patient_id: str) -> str | None:
        """The address of a study in the site's own viewer, if `viewer_url` is set."""
        if not self.viewer_url:
            return None
        values = dict(zip(_VIEWER_FIELDS, (study_uid, accession, patient_id), strict=True))
        return _PLACEHOLDER.sub(lambda match: quote(values[match[1]], safe=""), self.viewer_url)
