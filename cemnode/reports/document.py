"""The header of a Structured Report.

highdicom has no class for a CAD report, and its others copy the whole tree, which is slow.
"""

from collections import defaultdict

import highdicom as hd
from pydicom import Dataset
from pydicom.uid import ExplicitVRLittleEndian

from cemnode.reports import identity
from cemnode.reports.kinds import SOP_CLASSES, OutputKind
from cemnode.reports.report import Report


def document(report: Report, kind: OutputKind, root: Dataset) -> Dataset:
    result = hd.SOPClass(
        study_instance_uid=report.result.study_instance_uid,
        sop_instance_uid=identity.new_uid(),
        sop_class_uid=SOP_CLASSES[kind],
        instance_number=1,
        modality="SR",
        transfer_syntax_uid=ExplicitVRLittleEndian,
        **identity.series_arguments(report, kind),
    )
    result.update(root)
    result.CompletionFlag, result.VerificationFlag = "COMPLETE", "UNVERIFIED"
    result.PreliminaryFlag = "PRELIMINARY"
    result.PerformedProcedureCodeSequence = []
    result.ReferencedPerformedProcedureStepSequence = []
    by_series = defaultdict(list)
    for uid, source in report.sources.items():
        by_series[source.SeriesInstanceUID].append((source.SOPClassUID, uid))
    evidence = identity.references(report.result.study_instance_uid, by_series)
    result.CurrentRequestedProcedureEvidenceSequence = [evidence]
    return identity.sign(result, report, kind)
