"""Have Orthanc send earlier CEM studies through a running node, one at a time.

Live studies thus wait behind one at most. The node's own records say where to resume.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from pydicom import Dataset
from pydicom.uid import KeyObjectSelectionDocumentStorage

from cemnode.config import Config
from cemnode.errors import CemnodeError
from cemnode.net.orthanc import Orthanc
from cemnode.store.audit import Action
from cemnode.store.data_folder import Store
from cemnode.store.sql.tables import Request, hashed
from cemnode.study.attributes import text
from cemnode.study.header import PRODUCT
from cemnode.study.patient import Patient
from cemnode.study.roles import classify

POLL_SECONDS = 0.2
PATIENCE_SECONDS = 900


class Outcome(StrEnum):
    """What became of a study that has no state in the node to show for it."""

    NOT_CEM = "not CEM"
    ERASED = "of erased patients"
    DONE_BEFORE = "done before"
    TO_SEND = "to send"
    DELETED = "deleted"


@dataclass(frozen=True)
class Backfill:
    """With `dry_run`, nothing is sent."""

    config: Config
    data: Store
    orthanc: Orthanc
    spare_bytes: float  # of disk, kept for live studies
    dry_run: bool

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
        has_results = any(
            text(header, "Manufacturer") == PRODUCT and text(header, "Modality") not in ("MG", "KO")
            for header in headers.values()
        )
        is_open = study and (unsent or study.waiting)
        is_new = unsent and not (study or has_results or self.data.studies.was_reported(uid))
        if not (is_open or is_new) or (study and study.is_stale):
            return Outcome.DONE_BEFORE
        if self.dry_run:
            return Outcome.TO_SEND
        if unsent:
            self._send(unsent)
        self.data.studies.request(uid, Request.NOW, "backfill")
        self._wait("analysed", lambda: not getattr(self.data.studies.find(uid), "waiting", False))
        self._wait("delivered", lambda: not self.data.outbox.has_pending(uid))
        return getattr(self.data.studies.find(uid), "status", Outcome.DELETED)

    def _deleted_copies(self, study_uid: str) -> set[str]:
        """The hashed UIDs of the copies that an admin decided against, which Orthanc still has."""
        events = self.data.audit.events(study_uid)
        return {event.object_hash for event in events if event.action == Action.DELETED}

    def _is_erased(self, header: Dataset) -> bool:
        patient = Patient.from_dataset(header)
        study_uid = text(header, "StudyInstanceUID")
        with self.data.database.read() as session:
            return self.data.patients.is_erased(session, patient.id, patient.issuer, study_uid)

    def _send(self, instances: list[str]) -> None:
        if self.data.images.spool.free_bytes() < self.spare_bytes:
            raise CemnodeError(
                f"stopped, to leave {self.spare_bytes / 1e9:g} GB of disk for live studies; "
                "lower retention_days or --spare-gigabytes, and repeat the command"
            )
        if not self.orthanc.reaches_the_node():
            raise CemnodeError(
                "Orthanc cannot reach the node; start it, and run cemnode orthanc register"
            )
        self.orthanc.send(instances)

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
