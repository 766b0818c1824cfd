"""Deadlines that no other part watches."""

import logging
import math
import time
from dataclasses import dataclass

from cemnode.config import Config
from cemnode.config.evaluation import EvaluationSettings
from cemnode.store.data_folder import Store
from cemnode.store.opening import keep_reserve, release_reserve
from cemnode.store.retention import BATCH

LONGEST_PAUSE_SECONDS = 60
SECONDS_BETWEEN_SWEEPS = 3600
YOUNGEST_SWEPT_SECONDS = 3600  # a younger file may be about to get its row

log = logging.getLogger(__name__)


@dataclass
class Housekeeping:
    """Retention, results for destinations that are gone, and files that a crash left."""

    config: Config
    data: Store
    _swept_at: float = -math.inf

    def step(self) -> float:
        """Do what is due. Returns the seconds until the next look."""
        node = self.config.node
        data = self.data
        age = node.retention_days * 86_400
        deleted = exams = 0
        release_reserve(node.data_dir)
        evaluation = data.retention.evaluation_in_force(self.config.evaluation)
        with data.leases.taking("housekeeping") as taken:
            if taken:
                for name in data.outbox.abandoned(self.config):
                    data.outbox.postpone(name, "it is no longer a destination", node.retry_seconds)
                is_explicit = "retention_days" in node.model_fields_set
                deleted = data.retention.expire(age, is_explicit, bool(self.config.evaluation))
                if evaluation:
                    exams = data.retention.expire_exams(evaluation)
                if time.monotonic() - self._swept_at > SECONDS_BETWEEN_SWEEPS:
                    self._sweep(evaluation)
                keep_reserve(node.data_dir)
        if deleted:
            log.info("deleted %d studies at the end of their retention", deleted)
        if exams:
            log.info("deleted %d exams at the end of keep_days", exams)
        if BATCH in (deleted, exams):
            return 0
        shortest = min(age, evaluation.keep_days * 86_400) if evaluation else age
        return min(max(shortest / 2, 1), LONGEST_PAUSE_SECONDS)

    def _sweep(self, evaluation: EvaluationSettings | None) -> None:
        self.data.leases.remove_lapsed()
        self.data.retention.sweep(YOUNGEST_SWEPT_SECONDS)
        if evaluation:
            self.data.retention.expire_outcomes(evaluation)
        for spool in self.data.spools:
            spool.remove_drafts(YOUNGEST_SWEPT_SECONDS + self.config.limits.idle_seconds)
        self._swept_at = time.monotonic()
