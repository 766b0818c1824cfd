"""Build the kinds of output that were asked for."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from pydicom import Dataset

from cemnode.reports import cad_report, captures, measurement_report, presentation_state
from cemnode.reports.kinds import OutputKind
from cemnode.reports.report import Report

_BUILDERS = {
    OutputKind.SR: measurement_report.build,
    OutputKind.HEATMAP: captures.build,
    OutputKind.CAD_SR: cad_report.build,
    OutputKind.GSPS: presentation_state.build,
}


@dataclass(frozen=True)
class Output:
    kind: OutputKind
    name: str  # unique within a result, and safe as a file name
    dataset: Dataset


def build_outputs(report: Report, kinds: Collection[OutputKind]) -> list[Output]:
    wanted = [kind for kind in OutputKind if kind in kinds]
    return [output for kind in wanted for output in name_outputs(kind, _BUILDERS[kind](report))]


def name_outputs(kind: OutputKind, datasets: Sequence[Dataset]) -> list[Output]:
    single = kind in (OutputKind.SR, OutputKind.CAD_SR)
    return [
        Output(kind, kind.value if single else f"{kind}-{number}", dataset)
        for number, dataset in enumerate(datasets, 1)
    ]
