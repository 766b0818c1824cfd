"""Build and encode the outputs of a result."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from io import BytesIO

from pydicom import Dataset

from cemnode.errors import CemnodeError, InternalError, TransientError
from cemnode.reports.kinds import SOP_CLASSES, Issued, NoteKind, OutputKind
from cemnode.reports.report import Report

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Output:
    """One finished DICOM object."""

    identity: Issued
    name: str  # unique within a result, and safe as a file name
    content: bytes = field(repr=False)  # a DICOM file

    @property
    def kind(self) -> OutputKind | NoteKind:
        """Which of the outputs it is."""
        return self.identity.kind


@dataclass(frozen=True)
class OutputFailure:
    """A kind of output that could not be built. The reason holds no patient data."""

    kind: OutputKind
    reason: str

    def __str__(self) -> str:
        return f"the {self.kind} output could not be built: {self.reason}"


@cache
def load_builders() -> dict[OutputKind, Callable[[Report], Iterable[Dataset]]]:
    """Load highdicom, and return the function that builds each kind.

    A worker calls this as it starts, so that its first study does not wait.
    """
    import highdicom as hd

    from cemnode.reports import captures, presentation_state, segmentation
    from cemnode.reports.sr import cad_report, measurement_report

    # The first object that highdicom makes has it read its tables of the standard.
    hd.SOPClass("1.2", "1.2", 1, "1.2", SOP_CLASSES[OutputKind.SR], 1, "SR")
    return {
        OutputKind.SR: measurement_report.build,
        OutputKind.HEATMAP: captures.build,
        OutputKind.CAD_SR: cad_report.build,
        OutputKind.GSPS: presentation_state.build,
        OutputKind.SEG: segmentation.build,
    }


def build_outputs(
    report: Report,
    kinds: Collection[OutputKind],
    on_failure: Callable[[OutputFailure], None],
) -> Iterator[Output]:
    """The objects of each of `kinds`, the report first.

    A kind that cannot be built is logged and passed to `on_failure`, and the others are still
    built. It then gives no object at all, since marks on only some images would mislead.

    Raises a `TransientError` at once, as all may be built later. If every kind fails there is no
    result to send, and the last error is raised.
    """
    failed = set()
    for kind, build in load_builders().items():
        if kind not in kinds:
            continue
        try:
            outputs = list(encode_outputs(kind, build(report)))
        except TransientError:
            raise
        except Exception as error:
            failed.add(kind)
            if failed == set(kinds):
                raise
            log.exception("study %r lacks its %s output", report.result.study_instance_uid, kind)
            reason = error if isinstance(error, CemnodeError) else InternalError.of(error)
            on_failure(OutputFailure(kind, str(reason)))
        else:
            yield from outputs


def encode_outputs(kind: OutputKind | NoteKind, datasets: Iterable[Dataset]) -> Iterator[Output]:
    """The data sets of one kind as named DICOM files."""
    for number, dataset in enumerate(datasets, 1):
        dataset.save_as(encoded := BytesIO(), enforce_file_format=True)
        uids = map(str, (dataset.SOPClassUID, dataset.SOPInstanceUID, dataset.SeriesInstanceUID))
        name = kind.value if kind in (OutputKind.SR, OutputKind.CAD_SR) else f"{kind}-{number}"
        yield Output(Issued(kind, *uids), name, encoded.getvalue())
