"""The views of a DICOM archive, as the node would group them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from cemnode.pipeline.discovery import find_studies, read_headers
from cemnode.pipeline.files import paths_by_uid
from cemnode.study.grouping import View, group_study
from cemnode.study.header import Header
from cemnode.study.roles import Role, SiteRule
from cemtrain.errors import DataError


@dataclass(frozen=True, eq=False)
class Found:
    view: View
    copies: dict[str, list[Path]]  # of each image of its study, by UID

    @property
    def header(self) -> Header:
        return self.view.recombined

    @property
    def person(self) -> str:
        """Issuers are left out: taking two people for one is harmless, and the reverse leaks."""
        patient = self.header.patient
        return (
            patient.id
            or (patient.name and patient.name + patient.birth_date)
            or self.header.study_uid
        )


def find_views(source: Path, rules: Sequence[SiteRule]) -> tuple[list[Found], list[str]]:
    """Also returns notes on what was left out."""
    studies, unreadable = find_studies(
        [source],
        lambda files: read_headers(tqdm(files, "Reading", unit="file", disable=None), rules),
    )
    found, left_out = [], Counter(f"files: {reason}" for reason in unreadable.values())
    for files in studies:
        grouping = group_study([file.header for file in files], {Role.RECOMBINED})
        copies = paths_by_uid(files)
        found += [Found(view, copies) for view in grouping.views]
        left_out.update(f"views: {omitted.reason}" for omitted in grouping.not_assessed)
        if not (grouping.views or grouping.not_assessed):
            left_out[f"studies: {grouping.refusal or 'no CEM image'}"] += 1
    if not found:
        raise DataError(f"{source} holds no CEM view; cemnode inspect says why")
    found.sort(key=lambda each: (each.person, each.header.listing.study_date))
    return found, [f"Left out {count} {what}." for what, count in left_out.items()]
