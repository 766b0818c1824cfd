"""Build and encode one kind of output."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from io import BytesIO

from pydicom import Dataset, dcmread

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

    @cached_property
    def dataset(self) -> Dataset:
        return dcmread(BytesIO(self.content))


def build_outputs(report: Report, kind: OutputKind) -> list[Output]:
    return encode_outputs(kind, preload()[kind](report))


def encode_outputs(kind: OutputKind, datasets: Sequence[Dataset]) -> list[Output]:
    outputs = []
    for number, dataset in enumerate(datasets, 1):
        dataset.save_as(encoded := BytesIO(), enforce_file_format=True)
        uids = map(str, (dataset.SOPClassUID, dataset.SOPInstanceUID, dataset.SeriesInstanceUID))
        name = kind.value if kind in (OutputKind.SR, OutputKind.CAD_SR) else f"{kind}-{number}"
        outputs.append(Output(Issued(kind, *uids), name, encoded.getvalue()))
    return outputs


@cache
def preload() -> dict[OutputKind, Callable[[Report], list[Dataset]]]:
    """The builders. highdicom is slow to import, and only worker processes need it."""
    from cemnode.reports import cad_report, captures, measurement_report, presentation_state

    return {
        OutputKind.SR: measurement_report.build,
        OutputKind.HEATMAP: captures.build,
        OutputKind.CAD_SR: cad_report.build,
        OutputKind.GSPS: presentation_state.build,
    }
