"""Rejection notes (IHE IOCM), by which a PACS or modality takes objects back."""

from collections.abc import Iterator
from dataclasses import dataclass

from pydicom import Dataset
from pydicom.uid import KeyObjectSelectionDocumentStorage

from cemnode.study.attributes import items, text

# Other titles, Data Retention Policy Expired among them, say nothing against an image.
TITLES = {
    "113001": "Rejected for Quality Reasons",
    "113037": "Rejected for Patient Safety Reasons",
    "113038": "Incorrect Modality Worklist Entry",
}
_EVIDENCE = "CurrentRequestedProcedureEvidenceSequence"


@dataclass(frozen=True)
class RejectionNote:
    """A Key Object Selection document whose title rejects the objects that it lists."""

    title: str
    study_uid: str  # of those objects, even if the note itself was filed under another study
    uids: frozenset[str]
    evidence: tuple[tuple[str, str, str], ...]  # their series, SOP class and instance UIDs

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> "RejectionNote | None":
        """None for any other object."""
        if text(dataset, "SOPClassUID") != KeyObjectSelectionDocumentStorage:
            return None
        names = items(dataset, "ConceptNameCodeSequence")
        if not names or (title := TITLES.get(text(names[0], "CodeValue"))) is None:
            return None
        evidence = tuple(evidence_of(dataset))
        # The objects are listed twice, and some senders fill only one of the lists.
        uids = {uid for _, _, uid in evidence} | {
            text(reference, "ReferencedSOPInstanceUID")
            for content in items(dataset, "ContentSequence")
            for reference in items(content, "ReferencedSOPSequence")
        }
        own_study = text(dataset, "StudyInstanceUID")
        studies = [text(study, "StudyInstanceUID") for study in items(dataset, _EVIDENCE)]
        study_uid = own_study if own_study in studies else next(filter(None, studies), own_study)
        return cls(title, study_uid, frozenset(uids - {""}), evidence)


def evidence_of(document: Dataset) -> Iterator[tuple[str, str, str]]:
    """The series, SOP class and instance UID of each object that a note or a report is about."""
    for study in items(document, _EVIDENCE):
        for series in items(study, "ReferencedSeriesSequence"):
            for each in items(series, "ReferencedSOPSequence"):
                uids = text(each, "ReferencedSOPClassUID"), text(each, "ReferencedSOPInstanceUID")
                yield text(series, "SeriesInstanceUID"), *uids
