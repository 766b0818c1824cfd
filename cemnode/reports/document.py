"""The header of a Structured Report."""

from pydicom import Dataset

from cemnode.reports.encoding import Item, include, item
from cemnode.reports.identity import Series, references
from cemnode.reports.kinds import OutputKind
from cemnode.reports.report import Report
from cemnode.reports.source import series_of


def document(report: Report, kind: OutputKind, *content: Item) -> Dataset:
    evidence = [(series_of(h), h.sop_class_uid, h.uid) for h in report.sources.values()]
    header = item(
        CompletionFlag="COMPLETE",
        VerificationFlag="UNVERIFIED",
        PreliminaryFlag="PRELIMINARY",
        PerformedProcedureCodeSequence=[],
        ReferencedPerformedProcedureStepSequence=[],
        CurrentRequestedProcedureEvidenceSequence=[
            references(report.result.study_instance_uid, evidence)
        ],
    )
    return Series.new(report, kind).sign(include(Dataset(), header, *content))
