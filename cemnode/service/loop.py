"""A thread that does what is due, then sleeps until it is woken or the next thing is due."""

import logging
import threading
from collections.abc import Callable
from typing import Self

SECONDS_AFTER_ERROR = 3
SECONDS_TO_STOP = 5

log = logging.getLogger(__name__)


class Loop:
    def __init__(
        self, name: str, step: Callable[[], float], interrupt: Callable[[], None] = lambda: None
    ) -> None:
        """`step` returns the seconds until it has more to do. `interrupt` cuts a step short."""
        self._step, self._interrupt = step, interrupt
        self._woken, self._stopping = threading.Event(), False
        # A step may be waiting on a network. Whatever it leaves undone is in the database.
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def wake(self) -> None:
        self._woken.set()

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping = True
        self.wake()
        for _attempt in range(10 * SECONDS_TO_STOP):
            self._interrupt()
            self._thread.join(0.1)
            if not self._thread.is_alive():
                return

    def _run(self) -> None:
        is_failing = False
        while True:
            self._woken.clear()
            if self._stopping:
                return
            try:
                pause, is_failing = self._step(), False
            except Exception:  # a full disk or an absent database may pass
                if not is_failing:
                    log.exception("%s failed and will keep trying", self._thread.name)
                pause, is_failing = SECONDS_AFTER_ERROR, True
            self._woken.wait(pause)
