"""A thread that does what is due, then sleeps until it is woken or the next thing is due."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Self

SECONDS_AFTER_ERROR = 3
SECONDS_TO_STOP = 5

log = logging.getLogger(__name__)


class Loop:
    """Runs `step` in a thread while it is entered as a context. An error only delays it."""

    def __init__(
        self, name: str, step: Callable[[], float], interrupt: Callable[[], None] = lambda: None
    ) -> None:
        """`step` returns the seconds until it has more to do. `interrupt` cuts a step short."""
        self._step = step
        self._interrupt = interrupt
        self._woken = threading.Event()
        self._stopping = False
        self._deadline = 0.0
        # A step may be waiting on a network. Whatever it leaves undone is in the database.
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def wake(self) -> None:
        """End the pause after the last step."""
        self._woken.set()

    def stop(self) -> None:
        """Take no further step, and give the one under way a few seconds from now to end."""
        if not self._stopping:
            self._stopping = True
            self._deadline = time.monotonic() + SECONDS_TO_STOP
        self.wake()

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._interrupt()
        while self._thread.is_alive() and time.monotonic() < self._deadline:
            self._interrupt()
            self._thread.join(0.1)

    def _run(self) -> None:
        is_failing = False
        while True:
            self._woken.clear()
            if self._stopping:
                return
            try:
                pause = self._step()
                is_failing = False
            except Exception:  # a full disk or an absent database may pass
                if not is_failing:
                    log.exception("%s failed and will keep trying", self._thread.name)
                pause = SECONDS_AFTER_ERROR
                is_failing = True
            self._woken.wait(pause)
