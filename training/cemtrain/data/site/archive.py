"""The views of a DICOM archive, as the node would group them."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from cemnode.pipeline.discovery import find_studies, read_headers
from cemnode.pipeline.files import ImageFile, paths_by_uid
from cemnode.study.grouping import View, group_study
from cemnode.study.header import UNUSUAL_KINDS, Header, ImageKind
from cemnode.study.roles import Role, SiteRule
from cemtrain.errors import DataError


@dataclass(frozen=True, eq=False)
class Found:
    """One view of the archive, with the files of its study."""

    view: View
    copies: dict[str, list[Path]]  # of each image of its study, by UID

    @property
    def header(self) -> Header:
        """The header of its REC image."""
        return self.view.recombined

    @property
    def image_uids(self) -> list[str]:
        """Of its REC and LE images. They share a matrix, so a label on either is the view's."""
        return [image.uid for image in (self.view.recombined, self.view.low_energy) if image]

    @property
    def breast(self) -> tuple[str, str]:
        """A key that the views of one breast in one study share."""
        return self.header.study_uid, self.header.position.laterality

    @property
    def person(self) -> str:
        """A key for its patient. Issuers are left out, as taking one person for two would leak."""
        patient = self.header.patient
        return (
            patient.id
            or (patient.name and patient.name + patient.birth_date)
            or self.header.study_uid
        )


@dataclass(frozen=True)
class Archive:
    """An archive's views, all files of the studies that have one, and what was left out."""

    views: list[Found]
    studies: list[list[ImageFile]]
    notes: list[str]


def read_archive(
    source: Path, rules: Sequence[SiteRule], wanted: Collection[ImageKind] = ()
) -> Archive:
    """Unusual kinds of view are left out unless `wanted`. Raises `DataError` if none remain."""
    studies, unreadable = find_studies(
        [source],
        lambda files: read_headers(tqdm(files, "Reading", unit="file", disable=None), rules),
    )
    found = []
    left_out = Counter(f"files: {reason}" for reason in unreadable.values())
    for files in studies:
        grouping = group_study(
            [file.header for file in files], {Role.RECOMBINED}, UNUSUAL_KINDS - set(wanted)
        )
        copies = paths_by_uid(files)
        found += [Found(view, copies) for view in grouping.views]
        left_out.update(f"views: {omitted.reason}" for omitted in grouping.not_assessed)
        if not (grouping.views or grouping.not_assessed):
            left_out[f"studies: {grouping.refusal or 'no CEM image'}"] += 1
    if not found:
        raise DataError(f"{source} holds no CEM view; cemnode inspect says why")
    found.sort(key=lambda each: (each.person, each.header.listing.study_date))
    with_views = {each.header.study_uid for each in found}
    return Archive(
        found,
        [files for files in studies if files[0].header.study_uid in with_views],
        [f"Left out {count} {what}." for what, count in left_out.items()],
    )
