"""What the speed benchmarks share."""

import itertools
import os
import re
import statistics
import time
from contextlib import contextmanager

from benchmarks.traffic import Studies
from cemnode.phantom.anatomy import Lesion
from cemnode.phantom.study import Phantom, simulate_study
from tests.support.images import LE, REC
from tests.support.peers import free_port, serve, storescp, storescu, write_config

_numbers = itertools.count(1)


def unit_images(shape=(2850, 2394), seed=5):
    """Four views in eight images, with a cancer."""
    return simulate_study(Phantom(seed, lesions=(Lesion("R"),), roles=(LE, REC), shape=shape))


def timed(action, *arguments, **options):
    started = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - started


def push(port, paths, *options, called="CEMNODE"):
    sent = storescu(port, paths, *options, called=called)
    assert sent.returncode == 0, sent.stderr


@contextmanager
def fresh(studies: Studies):
    """The files of a study that no peer has seen, already on disk so that no one waits for that."""
    paths = studies.write(next(_numbers))
    os.sync()
    try:
        yield paths
    finally:
        for path in paths:
            path.unlink()


def medians(studies, measures, repeats):
    """Each measure in turn, so that all meet the same noise. The first round warms up."""
    seconds = {name: [] for name in measures}
    for _ in range(repeats + 1):
        for name, measure in measures.items():
            with fresh(studies) as paths:
                seconds[name].append(measure(paths))
    return {name: statistics.median(values[1:]) for name, values in seconds.items()}


class Watched:
    """A node whose log says when results have been stored."""

    def __init__(self, port, log, process=None):
        self.port, self.log, self.process = port, log, process

    def delivered(self):
        return sum(map(int, re.findall(r"sent (\d+) objects", self.log.read_text())))

    def await_delivered(self, count):
        deadline = time.monotonic() + 300
        while self.delivered() < count:
            assert time.monotonic() < deadline, self.log.read_text()[-2000:]
            time.sleep(0.005)

    def round_trip(self, paths, *options):
        """Seconds from the first byte in, and from the last image in, to the last result stored."""
        before, started = self.delivered(), time.perf_counter()
        push(self.port, paths, *options)
        received = time.perf_counter()
        self.await_delivered(before + 1)
        return time.perf_counter() - started, time.perf_counter() - received


@contextmanager
def watched_node(folder, pacs_options=(), **tables):
    port, pacs_port = free_port(), free_port()
    config = write_config(folder, port, pacs_port, **tables)
    with storescp(folder / "pacs", pacs_port, *pacs_options), serve(config, port) as process:
        yield Watched(port, folder / "node.log", process)
