"""Rejection notes (IHE IOCM), by which a PACS or modality takes objects back."""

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


@dataclass(frozen=True)
class RejectionNote:
    """A Key Object Selection document whose title rejects the objects that it lists."""

    title: str
    study_uid: str  # of those objects, even if the note itself was filed under another study
    uids: frozenset[str]

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> "RejectionNote | None":
        """None for any other object."""
        if text(dataset, "SOPClassUID") != KeyObjectSelectionDocumentStorage:
            return None
        names = items(dataset, "ConceptNameCodeSequence")
        if not names or (title := TITLES.get(text(names[0], "CodeValue"))) is None:
            return None
        evidence = items(dataset, "CurrentRequestedProcedureEvidenceSequence")
        series = [each for study in evidence for each in items(study, "ReferencedSeriesSequence")]
        # The objects are listed twice, and some senders fill only one of the lists.
        uids = {
            text(reference, "ReferencedSOPInstanceUID")
            for holder in (*series, *items(dataset, "ContentSequence"))
            for reference in items(holder, "ReferencedSOPSequence")
        }
        own_study = text(dataset, "StudyInstanceUID")
        studies = [uid for study in evidence if (uid := text(study, "StudyInstanceUID"))]
        study_uid = studies[0] if studies and own_study not in studies else own_study
        return cls(title, study_uid, frozenset(uids - {""}))
