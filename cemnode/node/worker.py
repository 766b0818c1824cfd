"""A thread that does what is due, then sleeps until it is woken or the next thing is due."""

import logging
import threading
from collections.abc import Callable
from typing import Self

SECONDS_AFTER_ERROR = 10

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, name: str, step: Callable[[], float | None]) -> None:
        """`step` returns the seconds until it has more to do, or None if it must be woken."""
        self._step, self._woken, self._stopping = step, threading.Event(), False
        self._thread = threading.Thread(target=self._run, name=name)

    def wake(self) -> None:
        self._woken.set()

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping = True
        self.wake()
        self._thread.join()

    def _run(self) -> None:
        while True:
            self._woken.clear()
            if self._stopping:
                return
            try:
                pause = self._step()
            except Exception:  # a full disk or a locked database may pass
                log.exception("%s failed and will try again", self._thread.name)
                pause = SECONDS_AFTER_ERROR
            self._woken.wait(pause)
