"""Have Orthanc send earlier CEM studies through a running node, one at a time.

Live studies thus wait behind one at most. The node's own records say where to resume.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass

from cemnode.config import Config
from cemnode.errors import CemnodeError
from cemnode.net.orthanc import Orthanc
from cemnode.reports.identity import PRODUCT
from cemnode.store.data_folder import Store
from cemnode.store.tables import Request
from cemnode.study.attributes import text
from cemnode.study.roles import classify

POLL_SECONDS = 0.2
PATIENCE_SECONDS = 900


@dataclass(frozen=True)
class Backfill:
    config: Config
    data: Store
    orthanc: Orthanc
    spare_bytes: float  # of disk, kept for live studies
    dry_run: bool

    def one_study(self, orthanc_id: str, uid: str) -> str:
        """What became of it, in a word or two."""
        headers = self.orthanc.headers(orthanc_id)
        cem = {
            instance: text(header, "SOPInstanceUID")
            for instance, header in headers.items()
            if classify(header, self.config.rules).is_cem
        }
        if not cem:
            return "not CEM"
        study = self.data.studies.find(uid)
        known = {image.uid for image in self.data.images.of(study)} if study else set()
        unsent = [instance for instance, image_uid in cem.items() if image_uid not in known]
        has_results = any(
            text(header, "Manufacturer") == PRODUCT and text(header, "Modality") != "MG"
            for header in headers.values()
        )
        is_open = study and (unsent or study.waiting)
        is_new = not (study or has_results or self.data.studies.was_reported(uid))
        if not (is_open or is_new):
            return "done before"
        if self.dry_run:
            return "to send"
        if unsent:
            self._send(unsent)
        self.data.studies.request(uid, Request.NOW, "backfill")
        self._wait("analysed", lambda: not getattr(self.data.studies.find(uid), "waiting", False))
        self._wait("delivered", lambda: not self.data.outbox.has_pending(uid))
        return getattr(self.data.studies.find(uid), "status", "deleted")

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
