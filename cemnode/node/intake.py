"""Put a received object on disk and in the index."""

import filecmp
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path

from cemnode.net.receiver import Incoming
from cemnode.node.files import ImageFile
from cemnode.node.pipeline import Pipeline
from cemnode.node.transfers import Transfers
from cemnode.store.data_folder import Store


@dataclass(frozen=True)
class Intake:
    data: Store
    transfers: Transfers
    pipeline: Pipeline
    read: Callable[[Path], ImageFile]
    wake_scheduler: Callable[[], None]

    def store(self, incoming: Incoming) -> None:
        name, indexed = self.data.images.write(incoming.file_header, incoming.dataset), False
        path = self.data.images.path(name)
        try:
            file = self.read(path)
            study_uid = file.header.study_uid
            self.transfers.carried(incoming.association, study_uid)
            if not self._is_known(file):
                self.pipeline.begin(file)
                self.data.studies.add_image(study_uid, file.header.uid, name, incoming.sender)
                indexed = True
        finally:
            if not indexed:
                self.pipeline.forget(path)
                self.data.images.remove(name)
        self.wake_scheduler()

    def data_flowed(self, association: Hashable) -> None:
        self.transfers.data_flowed(association)

    def association_ended(self, association: Hashable) -> None:
        self.transfers.ended(association)
        self.wake_scheduler()

    def _is_known(self, file: ImageFile) -> bool:
        """Whether this is an exact resend, or the node's own output routed back."""
        header, studies = file.header, self.data.studies
        if not header.is_cem and studies.is_own_output(header.study_uid, header.uid):
            return True
        copies = map(self.data.images.path, studies.copies_of(header.uid))
        return any(copy.exists() and filecmp.cmp(copy, file.path, shallow=False) for copy in copies)
