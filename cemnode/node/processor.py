"""Analyse a stored study, and queue a new version of its result if that has changed."""

import hashlib
import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

from cemnode.analysis.aggregate import failed
from cemnode.analysis.results import StudyResult
from cemnode.config import Config
from cemnode.errors import UnreadableObject
from cemnode.node.files import ImageFile
from cemnode.node.pipeline import Pipeline, crashed
from cemnode.reports.kinds import Issued, OutputKind
from cemnode.reports.outputs import Output
from cemnode.store.data_folder import Store
from cemnode.store.tables import Delivery, OutputFile, Study, Version

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Processor:
    config: Config
    data: Store
    pipeline: Pipeline
    read: Callable[[Path], ImageFile]
    wake_couriers: Callable[[], None]

    def is_complete(self, study: Study) -> bool:
        try:
            grouping = self.pipeline.group(self._files(study))
        except UnreadableObject:
            return True  # waiting will not mend it, and processing records the reason
        # A late LE usually has its REC right behind it, which is no cause for two new versions.
        expects_more = study.status and any(view.may_complete for view in grouping.not_assessed)
        return grouping.has_standard_views and not expects_more

    def process(self, study: Study) -> None:
        earlier = self.data.studies.versions(study)
        outputs: list[Output] = []
        refused = False
        try:
            analysis = self.pipeline.analyse(self._files(study))
            result, refused = analysis.result, bool(analysis.grouping.refusal)
            if not earlier or earlier[-1].fingerprint != _fingerprint(result):
                kinds, version = self.config.outputs, len(earlier) + 1
                outputs = self.pipeline.outputs(analysis, kinds, version, _issued(earlier))
        except UnreadableObject as error:
            result = failed(study.uid, f"a stored image can no longer be read ({error})")
        except Exception as error:  # one study must not hold up the queue
            result = crashed(study.uid, error)

        rows: list[OutputFile] = []
        concluded = False
        try:
            rows.extend(map(self._write, outputs))
            new_rows = self._new_rows(study, result, len(earlier) + 1, rows)
            concluded = self.data.studies.conclude(study, result, new_rows, withhold_unsent=refused)
        finally:
            for row in [] if concluded else rows:
                self.data.outputs.remove(row.file)
        if concluded:
            self.wake_couriers()
            reasons = "".join(f"; {reason}" for reason in result.reasons)
            log.info("study %r: %s, %d new outputs%s", study.uid, result.status, len(rows), reasons)

    def _files(self, study: Study) -> list[ImageFile]:
        return [self.read(self.data.images.path(name)) for name in self.data.studies.files(study)]

    def _write(self, output: Output) -> OutputFile:
        dataset, encoded = output.dataset, BytesIO()
        dataset.save_as(encoded, enforce_file_format=True)
        return OutputFile(
            kind=output.kind,
            sop_class_uid=dataset.SOPClassUID,
            sop_instance_uid=dataset.SOPInstanceUID,
            series_uid=dataset.SeriesInstanceUID,
            file=self.data.outputs.write(encoded.getbuffer()),
        )

    def _new_rows(
        self, study: Study, result: StudyResult, number: int, outputs: list[OutputFile]
    ) -> list[Version | Delivery]:
        if not outputs:
            return []
        version = Version(
            study_id=study.id,
            number=number,
            fingerprint=_fingerprint(result),
            result=result.model_dump_json(),
            created_at=time.time(),
            outputs=outputs,
        )
        deliveries = [
            Delivery(output=output, destination=destination.name)
            for destination in self.config.destinations
            for output in outputs
            if output.kind in destination.outputs
        ]
        return [version, *deliveries]


def _fingerprint(result: StudyResult) -> str:
    """Equal for results that read the same. A late image that no model uses changes nothing."""
    views = [(v.label, v.recombined_uid, v.bpe.level, round(v.score, 2)) for v in result.views]
    essence = (result.status.value, result.reasons, result.missing_views, views)
    return hashlib.sha256(repr(essence).encode()).hexdigest()


def _issued(earlier: Sequence[Version]) -> list[Issued]:
    """Of each kind the latest objects: a version without marks has no presentation state."""
    latest = {row.kind: version for version in earlier for row in version.outputs}
    return [
        Issued(OutputKind(kind), row.sop_class_uid, row.sop_instance_uid, row.series_uid)
        for kind, version in latest.items()
        for row in version.outputs
        if row.kind == kind
    ]
