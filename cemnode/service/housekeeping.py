"""Deadlines that no other part watches."""

import logging
import time
from dataclasses import dataclass

from cemnode.config import Config
from cemnode.store.data_folder import Store
from cemnode.store.retention import BATCH

LONGEST_PAUSE_SECONDS = 60
SECONDS_BETWEEN_SWEEPS = 6 * 3600
YOUNGEST_SWEPT_SECONDS = 3600  # a younger file may be about to get its row

log = logging.getLogger(__name__)


@dataclass
class Housekeeping:
    config: Config
    data: Store
    _swept_at: float = 0

    def step(self) -> float:
        node, data = self.config.node, self.data
        age, deleted = node.retention_days * 86_400, 0
        with data.leases.taking("housekeeping") as taken:
            if taken:
                for name in data.outbox.abandoned(self.config):
                    data.outbox.postpone(name, "it is no longer a destination", node.retry_seconds)
                deleted = data.retention.expire(age, "retention_days" in node.model_fields_set)
                if time.time() - self._swept_at > SECONDS_BETWEEN_SWEEPS:
                    self._sweep(age)
        if deleted:
            log.info("deleted %d studies at the end of their retention", deleted)
        return 0 if deleted == BATCH else min(max(age / 2, 1), LONGEST_PAUSE_SECONDS)

    def _sweep(self, age: float) -> None:
        self.data.leases.remove_lapsed()
        self.data.retention.sweep(max(age, YOUNGEST_SWEPT_SECONDS))
        for spool in (self.data.images.spool, self.data.outbox.spool):
            spool.remove_drafts(YOUNGEST_SWEPT_SECONDS + self.config.limits.idle_seconds)
        self._swept_at = time.time()
