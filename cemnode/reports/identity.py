"""The attributes that every output shares: whose it is, what made it, and which version it is."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, generate_uid

from cemnode import __version__
from cemnode.reports.codes import REPLACED_REPORT
from cemnode.reports.content import concept
from cemnode.reports.encoding import CHARACTER_SET, Item, include, item
from cemnode.reports.kinds import SOP_CLASSES, OutputKind
from cemnode.reports.report import Report
from cemnode.reports.source import ISSUER_SEQUENCES, OPTIONAL_IDENTITY, REQUIRED_IDENTITY

PRODUCT = "cemnode"
_TITLES_AND_MODALITIES = {
    OutputKind.SR: ("report", "SR"),
    OutputKind.HEATMAP: ("heat maps", "OT"),
    OutputKind.CAD_SR: ("CAD report", "SR"),
    OutputKind.GSPS: ("marks", "PR"),
}
_SERIES_PER_VERSION = 10
_FROM_THE_SOURCE = "StudyInstanceUID", *REQUIRED_IDENTITY, *OPTIONAL_IDENTITY, *ISSUER_SEQUENCES


@dataclass(frozen=True)
class Series:
    report: Report
    kind: OutputKind
    uid: str
    number: int
    description: str

    @classmethod
    def new(cls, report: Report, kind: OutputKind, offset: int = 0) -> "Series":
        """Later versions have higher numbers."""
        result, state = report.result, ""
        if not result.views:
            state = " NOT ANALYSED"
        elif result.has_gaps:
            state = " INCOMPLETE"
        number = 9000 + _SERIES_PER_VERSION * report.version + list(OutputKind).index(kind) + offset
        title, _ = _TITLES_AND_MODALITIES[kind]
        description = f"{PRODUCT} {title} v{report.version}{state} (research use only)"
        return cls(report, kind, new_uid(), number, description)

    def sign(self, output: Dataset, instance_number: int = 1) -> Dataset:
        """Make `output` an object of this series."""
        report, (_, modality) = self.report, _TITLES_AND_MODALITIES[self.kind]
        for keyword in _FROM_THE_SOURCE:
            if keyword in report.subject:
                output[keyword] = report.subject[keyword]
        day, time = report.created.strftime("%Y%m%d"), report.created.strftime("%H%M%S.%f")
        shared = item(
            SpecificCharacterSet=CHARACTER_SET,
            SOPClassUID=SOP_CLASSES[self.kind],
            SOPInstanceUID=new_uid(),
            InstanceNumber=instance_number,
            InstanceCreationDate=day,
            InstanceCreationTime=time,
            Modality=modality,
            SeriesInstanceUID=self.uid,
            SeriesNumber=self.number,
            SeriesDescription=self.description,
            SeriesDate=day,
            SeriesTime=time,
            Manufacturer=PRODUCT,
            ManufacturerModelName=PRODUCT,
            SoftwareVersions=__version__,
            DeviceSerialNumber="0",
        )
        dated = item() if modality == "PR" else item(ContentDate=day, ContentTime=time)
        include(output, shared, dated, self._replaced(modality))
        output.file_meta = FileMetaDataset()
        output.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        return output

    def _replaced(self, modality: str) -> Item:
        study_uid = self.report.result.study_instance_uid
        replaced = [each for each in self.report.predecessors if each.kind is self.kind]
        if modality == "SR":
            earlier = [(e.series_uid, e.sop_class_uid, e.sop_instance_uid) for e in replaced]
            documents = [references(study_uid, [each]) for each in earlier]
            return item(PredecessorDocumentsSequence=documents or None)
        purpose = {"PurposeOfReferenceCodeSequence": [concept(REPLACED_REPORT)]}
        related = [
            item(StudyInstanceUID=study_uid, SeriesInstanceUID=uid, **purpose)
            for uid in dict.fromkeys(each.series_uid for each in replaced)
        ]
        return item(RelatedSeriesSequence=related or None)


def new_uid() -> str:
    return generate_uid(prefix=None)


def references(study_uid: str, objects: Iterable[tuple[str, str, str]]) -> Item:
    """A hierarchical reference to objects, each given by its series, SOP class and instance UID."""
    by_series = defaultdict(list)
    for series_uid, sop_class, uid in objects:
        reference = item(ReferencedSOPClassUID=sop_class, ReferencedSOPInstanceUID=uid)
        by_series[series_uid].append(reference)
    series = [item(SeriesInstanceUID=s, ReferencedSOPSequence=own) for s, own in by_series.items()]
    return item(StudyInstanceUID=study_uid, ReferencedSeriesSequence=series)
