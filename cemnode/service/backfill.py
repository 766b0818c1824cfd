"""Have Orthanc send earlier CEM studies through a running node, one at a time.

Live studies thus wait behind one at most. The node's own records say where to resume.
"""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum

from pydicom import Dataset
from pydicom.uid import KeyObjectSelectionDocumentStorage

from cemnode.config import Config
from cemnode.errors import CemnodeError
from cemnode.net.orthanc import Orthanc
from cemnode.store.audit import Action
from cemnode.store.data_folder import Store
from cemnode.store.sql.tables import Request, Study, hashed
from cemnode.study.attributes import text
from cemnode.study.classification import classify
from cemnode.study.header import PRODUCT
from cemnode.study.patient import Patient

POLL_SECONDS = 0.2
PATIENCE_SECONDS = 900


class Outcome(StrEnum):
    """What became of a study that has no state in the node to show for it."""

    NOT_CEM = "not CEM"
    ERASED = "of erased patients"
    DONE_BEFORE = "done before"
    TO_SEND = "to send"
    UNDER_WAY = "under way as live studies"
    NOT_KEPT = "not kept"
    DELETED = "deleted"


@dataclass(frozen=True)
class Backfill:
    """With `dry_run`, Orthanc is not asked to send anything."""

    config: Config
    data: Store
    orthanc: Orthanc
    spare_bytes: float  # of disk, kept for live studies
    dry_run: bool
    is_silent: bool = False  # exams are kept, and no result is issued
    again: bool = False  # also the studies that are done

    def one_study(self, orthanc_id: str, uid: str) -> str:
        """Send one study through the node. Returns an `Outcome`, or the study's state."""
        headers = self.orthanc.headers(orthanc_id)
        cem = {i: h for i, h in headers.items() if classify(h, self.config.rules).is_cem}
        if not cem:
            return Outcome.NOT_CEM
        cem = {instance: header for instance, header in cem.items() if not self._is_erased(header)}
        if not cem:
            return Outcome.ERASED
        # Any Key Object Selection may be a rejection note, so these go too, and go first.
        wanted = {i: h for i, h in headers.items() if _is_foreign_selection(h)} | cem
        study = self.data.studies.find(uid)
        known = {image.uid for image in self.data.images.of(study)} if study else set()
        deleted = self._deleted_copies(uid)
        uids = {instance: text(header, "SOPInstanceUID") for instance, header in wanted.items()}
        unsent = [i for i, each in uids.items() if not (each in known or hashed(each) in deleted)]
        if study.is_stale if study else not unsent:
            return Outcome.DONE_BEFORE
        if self.is_silent:
            is_due = (
                self.again or not self.data.exams.has(uid) or self._is_unfinished(study, unsent)
            )
        elif self.again:
            is_due = not self.data.studies.is_withdrawn(uid)
        else:
            is_due = self._lacks_a_result(uid, study, unsent, headers.values())
        if not is_due:
            return Outcome.DONE_BEFORE
        if self.is_silent and study and study.waiting and not self.data.studies.is_silenced(uid):
            return Outcome.UNDER_WAY
        return Outcome.TO_SEND if self.dry_run else self._put_through(uid, unsent)

    def _is_unfinished(self, study: Study | None, unsent: list[str]) -> bool:
        """Whether an earlier silent run was cut off in the middle of this study."""
        return bool(
            study and (unsent or study.waiting) and self.data.studies.is_silenced(study.uid)
        )

    def _lacks_a_result(
        self, uid: str, study: Study | None, unsent: list[str], headers: Iterable[Dataset]
    ) -> bool:
        studies = self.data.studies
        if study and not studies.is_silenced(uid):
            return bool(unsent or study.waiting)
        has_results = any(
            text(header, "Manufacturer") == PRODUCT and text(header, "Modality") not in ("MG", "KO")
            for header in headers
        )
        return not (has_results or studies.was_reported(uid) or studies.is_withdrawn(uid))

    def _put_through(self, uid: str, unsent: list[str]) -> str:
        studies = self.data.studies
        is_reissued = self.again and not self.is_silent
        if unsent:
            self._check_can_send()
        # A study that is to be issued again waits in silence for that request, or it would get two.
        studies.set_silenced(uid, self.is_silent or is_reissued)
        if unsent:
            self.orthanc.send(unsent)
        studies.request(uid, Request.AGAIN if is_reissued else Request.NOW, "backfill")
        self._wait("analysed", lambda: not getattr(studies.find(uid), "waiting", False))
        if not self.is_silent:
            self._wait("delivered", lambda: not self.data.outbox.has_pending(uid))
        elif not self.data.exams.has(uid):
            return Outcome.NOT_KEPT
        if self.config.evaluation:
            self._wait("cropped", lambda: not self.data.backlog.has_crops_due(uid))
        return getattr(studies.find(uid), "status", Outcome.DELETED)

    def _deleted_copies(self, study_uid: str) -> set[str]:
        """The hashed UIDs of the copies that an admin decided against, which Orthanc still has."""
        events = self.data.audit.events(study_uid)
        return {event.object_hash for event in events if event.action == Action.DELETED}

    def _is_erased(self, header: Dataset) -> bool:
        patient = Patient.from_dataset(header)
        study_uid = text(header, "StudyInstanceUID")
        with self.data.database.read() as session:
            return self.data.patients.is_erased(session, patient.id, patient.issuer, study_uid)

    def _check_can_send(self) -> None:
        if self.data.images.spool.free_bytes() < self.spare_bytes:
            raise CemnodeError(
                f"stopped, to leave {self.spare_bytes / 1e9:g} GB of disk for live studies; "
                "lower retention_days or --spare-gigabytes, and repeat the command"
            )
        if not self.orthanc.reaches_the_node():
            raise CemnodeError(
                "Orthanc cannot reach the node; start it, and run cemnode orthanc register"
            )

    def _wait(self, state: str, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            if time.monotonic() > deadline:
                raise CemnodeError(
                    f"stopped, as a study was not {state} within {PATIENCE_SECONDS} s; "
                    "see cemnode studies list, and repeat the command"
                )
            time.sleep(POLL_SECONDS)


def _is_foreign_selection(header: Dataset) -> bool:
    is_selection = text(header, "SOPClassUID") == KeyObjectSelectionDocumentStorage
    return is_selection and text(header, "ManufacturerModelName") != PRODUCT
