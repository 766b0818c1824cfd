"""The attributes that every output shares: whose it is, what made it, and which version it is."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydicom import Dataset
from pydicom.uid import generate_uid

from cemnode import __version__
from cemnode.reports.kinds import REJECTION_NOTE_CLASS, SOP_CLASSES, Issued, NoteKind, OutputKind
from cemnode.reports.source import item
from cemnode.study.header import PRODUCT

CHARACTER_SET = "ISO_IR 192"
# Each kind's name, and the last digit of its series number.
_SERIES = {
    OutputKind.SR: ("report", 0),
    OutputKind.HEATMAP: ("heat maps", 1),
    OutputKind.CAD_SR: ("CAD report", 2),
    OutputKind.GSPS: ("marks", 3),  # and 4
    OutputKind.SEG: ("outlines", 5),
    NoteKind.REJECTION: ("rejection note", 9),
}
_SERIES_PER_VERSION = 10
_MAX_DESCRIPTION_LENGTH = 64


@dataclass(frozen=True)
class Edition:
    """One version of a study's result, as far as the headers of its outputs tell of it."""

    study_uid: str
    subject: Dataset  # the patient and study attributes, from `source.patient_and_study`
    version: int
    state: str  # a warning for the series description, such as "INCOMPLETE"; or empty
    predecessors: Sequence[Issued]
    created: datetime


@dataclass(frozen=True)
class Series:
    """A series of outputs of one kind and version."""

    edition: Edition
    kind: OutputKind | NoteKind
    uid: str
    number: int
    description: str

    @classmethod
    def new(
        cls, edition: Edition, kind: OutputKind | NoteKind, offset: int = 0, view: str = ""
    ) -> "Series":
        """A series with a new UID. `offset` numbers the further series of a kind.

        Later versions have higher series numbers. The description starts with the version, the
        state and the `view`, as a viewer's tile may show no more than 15 characters.
        """
        title, digit = _SERIES[kind]
        number = 9000 + _SERIES_PER_VERSION * edition.version + digit + offset
        start = " ".join(filter(None, [f"v{edition.version}", edition.state, view]))
        end = f" {PRODUCT} {title} (research use only)"
        description = start[: _MAX_DESCRIPTION_LENGTH - len(end)].rstrip() + end
        return cls(edition, kind, generate_uid(prefix=None), number, description)

    @property
    def sop_class_uid(self) -> str:
        """The SOP class of its objects."""
        return SOP_CLASSES[self.kind] if isinstance(self.kind, OutputKind) else REJECTION_NOTE_CLASS

    def instance_arguments(self, instance_number: int) -> dict[str, Any]:
        """What highdicom's constructors need for a new object of this series."""
        return {
            "series_instance_uid": self.uid,
            "series_number": self.number,
            "series_description": self.description,
            "sop_instance_uid": generate_uid(prefix=None),
            "instance_number": instance_number,
            "manufacturer": PRODUCT,
            "manufacturer_model_name": PRODUCT,
            "software_versions": __version__,
            "device_serial_number": "0",
            "specific_character_set": CHARACTER_SET,
        }

    def sign(self, output: Dataset) -> Dataset:
        """Add the patient, the study, the dates and what `output` replaces, and return it.

        The constructors are not given the patient, as they reject many real names and IDs.
        """
        output.update(self.edition.subject)
        day = self.edition.created.strftime("%Y%m%d")
        time = self.edition.created.strftime("%H%M%S.%f")
        output.SeriesDate = output.InstanceCreationDate = day
        output.SeriesTime = output.InstanceCreationTime = time
        if "ContentDate" in output:
            output.ContentDate = day
            output.ContentTime = time
        self._name_predecessors(output)
        return output

    def _name_predecessors(self, output: Dataset) -> None:
        study_uid = self.edition.study_uid
        replaced = [each for each in self.edition.predecessors if each.kind is self.kind]
        if not replaced:
            return
        if output.Modality == "SR":
            earlier = [(e.series_uid, e.sop_class_uid, e.sop_instance_uid) for e in replaced]
            output.PredecessorDocumentsSequence = [references(study_uid, [e]) for e in earlier]
            return
        purpose = item(
            CodeValue="121360", CodingSchemeDesignator="DCM", CodeMeaning="Replaced report"
        )
        output.RelatedSeriesSequence = [
            item(
                StudyInstanceUID=study_uid,
                SeriesInstanceUID=uid,
                PurposeOfReferenceCodeSequence=[purpose],
            )
            for uid in dict.fromkeys(each.series_uid for each in replaced)
        ]


def references(study_uid: str, objects: Iterable[tuple[str, str, str]]) -> Dataset:
    """A hierarchical reference to objects, each given by its series, SOP class and instance UID."""
    by_series = defaultdict(list)
    for series_uid, sop_class, uid in objects:
        reference = item(ReferencedSOPClassUID=sop_class, ReferencedSOPInstanceUID=uid)
        by_series[series_uid].append(reference)
    series = [item(SeriesInstanceUID=s, ReferencedSOPSequence=own) for s, own in by_series.items()]
    return item(StudyInstanceUID=study_uid, ReferencedSeriesSequence=series)
