"""The objects that take earlier results back. They need neither an analysis nor an image file."""

from collections.abc import Collection, Iterator, Sequence

from highdicom import ko
from pydicom import Dataset

from cemnode.reports import wording
from cemnode.reports.captures import capture
from cemnode.reports.codes import dcm
from cemnode.reports.identity import Edition, Series
from cemnode.reports.kinds import Issued, NoteKind, OutputKind, WithdrawalCause
from cemnode.reports.outputs import Output, encode_outputs
from cemnode.reports.render.sheets import with_margins, withdrawal_sheet
from cemnode.reports.source import Reference, item
from cemnode.reports.sr import cad_report, measurement_report
from cemnode.reports.sr.document import header_and_content

# Archives hide what this title rejects. What is rejected for quality they may go on showing.
_REJECTION_TITLE = dcm("113037", "Rejected for Patient Safety Reasons")


def build_withdrawal(
    edition: Edition,
    cause: WithdrawalCause,
    images: Sequence[Reference],
    kinds: Collection[OutputKind],
) -> Iterator[Output]:
    """One object of each of `kinds` but overlays, for a result about `images`."""
    said = wording.withdrawal_statements(edition.version, cause)
    text = wording.as_lines(said)
    if OutputKind.SR in kinds:
        report = measurement_report.build_without_findings(edition, said, images)
        yield from encode_outputs(OutputKind.SR, [report])
    if OutputKind.HEATMAP in kinds:
        picture = with_margins(withdrawal_sheet(said)).drawn()
        sheet = capture(Series.new(edition, OutputKind.HEATMAP), 1, picture, [])
        sheet.ImageComments = text
        sheet.DerivationDescription = "Summary"
        yield from encode_outputs(OutputKind.HEATMAP, [sheet])
    if OutputKind.CAD_SR in kinds:
        report = cad_report.build_not_attempted(edition, text, images)
        yield from encode_outputs(OutputKind.CAD_SR, [report])


def build_rejection_note(edition: Edition, replaced: Sequence[Issued]) -> Output:
    """An IOCM rejection note, which asks an archive to stop showing the `replaced` objects."""
    objects = [Reference(e.series_uid, e.sop_class_uid, e.sop_instance_uid) for e in replaced]
    reason = f"Replaced by version {edition.version}."
    (root,) = ko.KeyObjectSelection(
        _REJECTION_TITLE, list(map(_stand_in, replaced)), description=reason
    )
    for reference in root.ContentSequence[1:]:
        del reference.ConceptNameCodeSequence  # TID 2010 gives a reference none
    note = header_and_content(Series.new(edition, NoteKind.REJECTION), "KO", root, objects)
    (output,) = encode_outputs(NoteKind.REJECTION, [note])
    return output


def _stand_in(issued: Issued) -> Dataset:
    """highdicom tells an image from other objects by its size."""
    is_image = issued.kind in (OutputKind.HEATMAP, OutputKind.SEG)
    size = {"Rows": 1, "Columns": 1} if is_image else {}
    return item(SOPClassUID=issued.sop_class_uid, SOPInstanceUID=issued.sop_instance_uid, **size)
