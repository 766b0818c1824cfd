"""A worker process. It ends when its parent does, as that closes the pipe."""

import logging
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection

from cemnode.errors import CemnodeError, InternalError
from cemnode.imports import importing
from cemnode.logs import configure_logging, quieten_dicom_libraries

log = logging.getLogger("cemnode.pipeline.worker")


def main() -> None:
    """Take a state and then tasks from the pipe whose descriptor is the first argument."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # systemd signals every process of a service
    configure_logging()
    with importing():  # while the parent is busy with its own
        quieten_dicom_libraries()
        import cemnode.pipeline.tasks  # noqa: F401
    with Connection(int(sys.argv[1])) as pipe, suppress(EOFError, ConnectionError):
        state = pipe.recv()
        with importing():
            pipe.send(outcome(state.prepare))
        while True:
            task, arguments, options = pipe.recv()
            pipe.send(outcome(partial(task, state, *arguments, **options)))


def outcome(call: Callable[[], object]) -> tuple[bool, object]:
    """Whether the call succeeded, and its value or else a `CemnodeError`."""
    try:
        return True, call()
    except CemnodeError as error:
        return False, error
    except Exception as error:
        log.exception("a task failed")
        return False, InternalError.of(error)


if __name__ == "__main__":
    main()
