"""Process due studies side by side, each in one process only, and retry transient errors."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from cemnode.analysis.aggregate import failed
from cemnode.errors import TransientError
from cemnode.service.metrics import Failure
from cemnode.service.processor import Processor
from cemnode.store.sql.tables import Study

LOOK_AGAIN_SECONDS = 1
LONGEST_PAUSE_SECONDS = 60
PATIENCE_SECONDS = 3600

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Setback:
    until: float
    failing_since: float | None = None


class Dispatcher:
    """Runs up to `room` studies at once, and calls `on_free` whenever one ends."""

    def __init__(self, processor: Processor, room: int) -> None:
        self._processor = processor
        self._data = processor.data
        self._room = room
        self._threads = ThreadPoolExecutor(room, "study")
        self._running: set[str] = set()
        self._setbacks: dict[str, _Setback] = {}
        self._is_stopping = False
        self.on_free: Callable[[], None] = lambda: None

    @property
    def is_busy(self) -> bool:
        """Whether any study is under way."""
        return bool(self._running)

    def start(self, study: Study) -> bool:
        """Take up a study unless it is under way or set back. False if there is no room."""
        if self._is_stopping or len(self._running) >= self._room:
            return False
        setback = self._setbacks.get(study.uid)
        if study.uid not in self._running and not (setback and setback.until > time.monotonic()):
            self._running.add(study.uid)
            self._threads.submit(self._run, study)
        return True

    def interrupt(self) -> None:
        """End the workers. Studies that are under way go back to waiting."""
        self._is_stopping = True
        self._processor.pipeline.workers.close()

    def close(self) -> None:
        """Wait for the studies that are under way."""
        self._threads.shutdown()

    def _run(self, study: Study) -> None:
        now = time.monotonic()
        earlier = self._setbacks.pop(study.uid, _Setback(0))
        for uid, setback in self._setbacks.copy().items():  # of studies that others finished
            if setback.until < now - LONGEST_PAUSE_SECONDS:
                self._setbacks.pop(uid, None)
        try:
            with self._data.leases.taking(f"study {study.id}") as taken:
                current = self._data.studies.find(study.uid)
                if taken and current and _is_as_seen(current, study):
                    self._process(current, earlier.failing_since or now)
                elif not taken:
                    self._setbacks[study.uid] = _Setback(now + LOOK_AGAIN_SECONDS)
        except Exception:  # the database is away; the study still waits when it is back
            log.exception("study %r will be tried again", study.uid)
            self._setbacks[study.uid] = _Setback(now + 5 * LOOK_AGAIN_SECONDS)
        finally:
            self._running.discard(study.uid)
            self.on_free()

    def _process(self, study: Study, failing_since: float) -> None:
        try:
            self._processor.process(study)
        except TransientError as error:
            if self._is_stopping:
                return
            lasted = time.monotonic() - failing_since
            if lasted > PATIENCE_SECONDS:
                self._processor.give_up(study, failed(study.uid, str(error)))
                return
            pause = min(max(lasted, LOOK_AGAIN_SECONDS), LONGEST_PAUSE_SECONDS)
            self._setbacks[study.uid] = _Setback(time.monotonic() + pause, failing_since)
            log.warning("study %r will be tried again: %s", study.uid, error)
            self._processor.metrics.failure(Failure.ANALYSIS_DELAYED)
            self._data.studies.delay(study, f"will be tried again: {error}")


def _is_as_seen(current: Study, seen: Study) -> bool:
    revisions = seen.revision, seen.checked_revision
    return current.waiting and (current.revision, current.checked_revision) == revisions
