"""Build and encode the outputs of a result."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from io import BytesIO

from pydicom import Dataset

from cemnode.reports import cad_report, captures, measurement_report
from cemnode.reports.kinds import Issued, OutputKind
from cemnode.reports.report import Report


@dataclass(frozen=True)
class Output:
    identity: Issued
    name: str  # unique within a result, and safe as a file name
    content: bytes = field(repr=False)  # a DICOM file

    @property
    def kind(self) -> OutputKind:
        return self.identity.kind


def build_outputs(report: Report, kinds: Collection[OutputKind]) -> Iterator[Output]:
    for kind in OutputKind:
        if kind in kinds:
            yield from encode_outputs(kind, _build(report, kind))


def encode_outputs(kind: OutputKind, datasets: Iterable[Dataset]) -> Iterator[Output]:
    for number, dataset in enumerate(datasets, 1):
        dataset.save_as(encoded := BytesIO(), enforce_file_format=True)
        uids = map(str, (dataset.SOPClassUID, dataset.SOPInstanceUID, dataset.SeriesInstanceUID))
        name = kind.value if kind in (OutputKind.SR, OutputKind.CAD_SR) else f"{kind}-{number}"
        yield Output(Issued(kind, *uids), name, encoded.getvalue())


def _build(report: Report, kind: OutputKind) -> Iterable[Dataset]:
    match kind:
        case OutputKind.SR:
            return measurement_report.build(report)
        case OutputKind.HEATMAP:
            return captures.build(report)
        case OutputKind.CAD_SR:
            return cad_report.build(report)
        case OutputKind.GSPS:
            from cemnode.reports import presentation_state  # highdicom takes 100 MB

            return presentation_state.build(report)
