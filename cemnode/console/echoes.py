"""Echo destinations in the background, since one that hangs must hold up no page."""

import logging
import threading
import time
from dataclasses import dataclass, field

from cemnode.config.peers import Destination
from cemnode.errors import InternalError
from cemnode.net.destinations import examine

log = logging.getLogger(__name__)


@dataclass
class Echo:
    """One try of a destination. Once it is `done`, `problem` is empty if all is well."""

    started_at: float = field(default_factory=time.time)
    done: threading.Event = field(default_factory=threading.Event)
    problem: str = ""


class Echoes:
    """The latest echo of each destination. At most one for each is under way."""

    def __init__(self, own_title: str) -> None:
        self._own_title = own_title
        self._lock = threading.Lock()
        self._latest: dict[str, Echo] = {}

    def latest(self) -> dict[str, Echo]:
        """By the destination's name."""
        with self._lock:
            return dict(self._latest)

    def start(self, to: Destination) -> Echo:
        """Begin an echo, or return the one that is under way."""
        with self._lock:
            echo = self._latest.get(to.name)
            if not echo or echo.done.is_set():
                echo = self._latest[to.name] = Echo()
                threading.Thread(target=self._run, args=(to, echo), daemon=True).start()
            return echo

    def _run(self, to: Destination, echo: Echo) -> None:
        try:
            echo.problem = examine(self._own_title, to)
        except Exception as error:  # the page must never take silence for an answer
            log.error("the echo of %r failed", to.name, exc_info=error)
            echo.problem = str(InternalError.of(error))
        echo.done.set()
