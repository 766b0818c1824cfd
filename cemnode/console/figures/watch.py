"""The present drift alerts, for the banner on admins' pages and for Prometheus."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy.exc import SQLAlchemyError

from cemnode.evaluation.drift.alerts import KINDS, Drift
from cemnode.evaluation.exams import Exam

REST = 50  # times the processor time that the last look took, so that looking stays cheap
SCRAPE_PATIENCE = 3  # seconds


class DriftWatch(Collector):
    """Looks again at the exams that `load` gives whenever it is asked and has rested."""

    def __init__(self, load: Callable[[], Sequence[Exam]]) -> None:
        self._load = load
        self._looking = threading.Lock()
        self._due = 0.0
        self._kinds: Counter[str] | None = None

    def alerts(self, patience: float, exams: Sequence[Exam] | None = None) -> Counter[str] | None:
        """The number of alerts of each kind, or None if the exams have not been read yet.

        A look that takes over `patience` seconds goes on alone, and the last count stands.
        `exams` are all the kept ones, if the caller has just read them.
        """
        if time.monotonic() >= self._due and self._looking.acquire(blocking=False):
            thread = threading.Thread(target=self._look_alone, args=[exams], daemon=True)
            thread.start()
            thread.join(patience)
        return self._kinds

    def look(self, exams: Sequence[Exam] | None = None) -> Drift:
        """Look now."""
        began = time.thread_time()
        drift = Drift(self._load() if exams is None else exams)
        self._kinds = Counter(alert.kind for alert in drift.alerts)
        self._due = time.monotonic() + REST * (time.thread_time() - began)
        return drift

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """Counts alone, since the metrics need no password."""
        if (kinds := self.alerts(SCRAPE_PATIENCE)) is not None:
            meaning = "Recent changes in the scanners' exams"
            gauge = GaugeMetricFamily("cemnode_drift_alerts", meaning, labels=["kind"])
            for kind in KINDS:
                gauge.add_metric([kind], kinds[kind])
            yield gauge

    def _look_alone(self, exams: Sequence[Exam] | None) -> None:
        try:
            with suppress(SQLAlchemyError):  # `cemnode_ready` tells of that
                self.look(exams)
        finally:
            self._looking.release()
