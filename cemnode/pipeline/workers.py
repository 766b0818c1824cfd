"""Processes that decode, run the models and build outputs. One that dies takes nothing with it."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing import Pipe
from queue import SimpleQueue
from typing import Any, Concatenate, ParamSpec, TypeVar

from cemnode.errors import BundleError, WorkerDied, WorkersUnavailable

S = TypeVar("S")
P = ParamSpec("P")
T = TypeVar("T")

TASK_SECONDS = 900  # the papers' networks take minutes on one core
STOPPED_SECONDS = 5  # that a process may stay stopped by a signal while it has a task
_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    # glibc would give each image's buffers back to the system, and fault them in for the next.
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(128 * 2**20),
    "MALLOC_ARENA_MAX": "1",  # or each thread would keep that much
}


class Workers:
    """A task is a function of a module, whose first argument is the `state` given here."""

    def __init__(self, count: int) -> None:
        """The processes begin their imports at once; `start` completes them."""
        self.count = count
        self._closing = threading.Event()
        self._all = [_Process(self._closing) for _ in range(count)]
        self._idle: SimpleQueue[_Process] = SimpleQueue()
        self._threads = ThreadPoolExecutor(count, "task")
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()

    @property
    def is_closed(self) -> bool:
        """Whether `close` was called."""
        return self._closing.is_set()

    def start(self, state: Any) -> None:
        """Each process gets a copy of `state`, and calls its `prepare`."""
        self._state = state
        try:
            prepared = self._threads.map(lambda process: process.prepare(state), self._all)
        except RuntimeError as error:
            raise WorkersUnavailable("the node is stopping") from error
        list(prepared)
        for process in self._all:
            self._idle.put(process)

    def submit(
        self, task: Callable[Concatenate[S, P], T], *arguments: P.args, **options: P.kwargs
    ) -> Future[T]:
        """The future raises what the task does, `WorkerDied` or `WorkersUnavailable`."""
        try:
            return self._threads.submit(self._run, (task, arguments, options))
        except RuntimeError as error:
            raise WorkersUnavailable("the node is stopping") from error

    def close(self) -> None:
        """End the processes at once. Tasks that are not done raise `WorkersUnavailable`."""
        self._closing.set()
        for process in self._all:
            process.kill()
        self._threads.shutdown()
        for process in self._all:
            process.reap()

    def _watch(self) -> None:
        while not self._closing.wait(1):
            for process in self._all:
                process.end_if_stuck()

    def _run(self, call: tuple[Any, ...]) -> Any:
        process = self._idle.get()
        try:
            try:
                return process.prepare(self._state).ask(call)
            except WorkerDied:  # perhaps from outside; only a second death is the task's doing
                return process.prepare(self._state).ask(call)
        finally:
            self._idle.put(process)


class _Process:
    def __init__(self, closing: threading.Event) -> None:
        self._closing = closing
        self._is_prepared = False
        self._deadline: float | None = None  # of the task in hand
        self._stopped_seconds = 0
        self._spawn()

    def prepare(self, state: Any) -> "_Process":
        try:
            if self._closing.is_set():
                raise WorkersUnavailable("the node is stopping")
            if self._child.poll() is not None:
                self.reap()
                self._spawn()
            if not self._is_prepared:
                self.ask(state)
                self._is_prepared = True
        except (OSError, WorkerDied) as error:
            raise WorkersUnavailable(f"cannot start a worker process: {error}") from error
        except BundleError:
            self.reap()
            raise
        return self

    def ask(self, message: Any) -> Any:
        deadline = self._deadline = time.monotonic() + TASK_SECONDS
        try:
            self._pipe.send(message)
            succeeded, answer = self._pipe.recv()
        except (EOFError, OSError):
            is_late = self.reap() == -signal.SIGALRM or time.monotonic() > deadline
            if self._closing.is_set():
                raise WorkersUnavailable("the node is stopping") from None
            raise WorkerDied("took too long" if is_late else "crashed") from None
        finally:
            self._deadline = None
        if not succeeded:
            raise answer
        return answer

    def end_if_stuck(self) -> None:
        """Called once a second. A stopped process cannot heed its own alarm."""
        deadline = self._deadline
        is_stopped = False
        with suppress(ChildProcessError):
            flags = os.WSTOPPED | os.WNOHANG | os.WNOWAIT
            is_stopped = bool(deadline and os.waitid(os.P_PID, self._child.pid, flags))
        self._stopped_seconds = self._stopped_seconds + 1 if is_stopped else 0
        if self._stopped_seconds > STOPPED_SECONDS or (deadline and time.monotonic() > deadline):
            self._stopped_seconds = 0
            self.kill()

    def kill(self) -> None:
        self._child.kill()

    def reap(self) -> int:
        self.kill()
        self._pipe.close()
        return self._child.wait()

    def _spawn(self) -> None:
        # Not through multiprocessing, which would import the caller's main script again.
        self._pipe, theirs = Pipe()
        with theirs:
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", "cemnode.pipeline.worker_main", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=_ENVIRONMENT | os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                process_group=0,  # Ctrl-C is for the parent
            )
        self._is_prepared = False
