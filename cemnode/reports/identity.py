"""The attributes that every output shares: whose it is, what made it, and which version it is."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

from highdicom.sr import CodedConcept
from pydicom import Dataset
from pydicom.uid import generate_uid

from cemnode import __version__
from cemnode.reports.codes import REPLACED_REPORT
from cemnode.reports.kinds import OutputKind
from cemnode.reports.report import Report
from cemnode.reports.source import ISSUER_SEQUENCES, OPTIONAL_IDENTITY, REQUIRED_IDENTITY, put

PRODUCT = "cemnode"
_TITLES = {
    OutputKind.SR: "report",
    OutputKind.HEATMAP: "heat maps",
    OutputKind.CAD_SR: "CAD report",
    OutputKind.GSPS: "marks",
}
_SERIES_PER_VERSION = 10


def new_uid() -> str:
    return generate_uid(prefix=None)


def series_arguments(report: Report, kind: OutputKind, offset: int = 0) -> dict[str, Any]:
    """What highdicom's constructors need for a new series. Later versions have higher numbers."""
    result, state = report.result, ""
    if not result.views:
        state = " NOT ANALYSED"
    elif result.not_assessed or result.missing_views:
        state = " INCOMPLETE"
    number = 9000 + _SERIES_PER_VERSION * report.version + list(OutputKind).index(kind) + offset
    description = f"{PRODUCT} {_TITLES[kind]} v{report.version}{state} (research use only)"
    return {
        "series_instance_uid": new_uid(),
        "series_number": number,
        "series_description": description,
        "manufacturer": PRODUCT,
        "manufacturer_model_name": PRODUCT,
        "software_versions": __version__,
        "device_serial_number": "0",
        "specific_character_set": "ISO_IR 192",
    }


def anonymous(source: Dataset) -> Dataset:
    """A source to hand to highdicom, which rejects many real names and IDs; `sign` adds them."""
    blank = Dataset()
    blank.update(source)
    for keyword in REQUIRED_IDENTITY:
        put(blank, keyword, None)
    return blank


def sign(output: Dataset, report: Report, kind: OutputKind) -> Dataset:
    for keyword in ("StudyInstanceUID", *REQUIRED_IDENTITY, *OPTIONAL_IDENTITY, *ISSUER_SEQUENCES):
        if keyword in report.subject:
            output[keyword] = deepcopy(report.subject[keyword])
    day, time = report.created.strftime("%Y%m%d"), report.created.strftime("%H%M%S.%f")
    output.SeriesDate, output.SeriesTime = day, time
    if output.Modality != "PR":
        output.ContentDate, output.ContentTime = day, time

    study_uid = report.result.study_instance_uid
    replaced = [earlier for earlier in report.predecessors if earlier.kind is kind]
    if replaced and output.Modality == "SR":
        output.PredecessorDocumentsSequence = [
            references(study_uid, {each.series_uid: [(each.sop_class_uid, each.sop_instance_uid)]})
            for each in replaced
        ]
    elif series := dict.fromkeys(earlier.series_uid for earlier in replaced):
        output.RelatedSeriesSequence = [_replaced_series(study_uid, uid) for uid in series]
    return output


def references(study_uid: str, by_series: Mapping[str, Sequence[tuple[str, str]]]) -> Dataset:
    """A hierarchical reference to objects, each given by its SOP class and instance UID."""
    study = _item(StudyInstanceUID=study_uid, ReferencedSeriesSequence=[])
    for series_uid, objects in by_series.items():
        instances = [_item(ReferencedSOPClassUID=c, ReferencedSOPInstanceUID=i) for c, i in objects]
        series = _item(SeriesInstanceUID=series_uid, ReferencedSOPSequence=instances)
        study.ReferencedSeriesSequence.append(series)
    return study


def _replaced_series(study_uid: str, series_uid: str) -> Dataset:
    item = _item(StudyInstanceUID=study_uid, SeriesInstanceUID=series_uid)
    item.PurposeOfReferenceCodeSequence = [CodedConcept.from_code(REPLACED_REPORT)]
    return item


def _item(**values: object) -> Dataset:
    item = Dataset()
    for keyword, value in values.items():
        put(item, keyword, value)
    return item
