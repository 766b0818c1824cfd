"""What the speed benchmarks share."""

import compileall
import itertools
import os
import re
import statistics
import time
from contextlib import contextmanager

from benchmarks.traffic import Studies, family, processor_seconds
from cemnode.phantom.anatomy import Lesion
from cemnode.phantom.study import Phantom, simulate_study
from tests.support.images import LE, REC
from tests.support.peers import free_port, serve, storescp, storescu, write_config
from tests.support.previous_release import ROOT, running_from, unpack_release

NOW, BEFORE = "Now", "0.3.1"
_numbers = itertools.count(1)


def releases(folder):
    """By name, the words that make a command run that release, with its source compiled."""
    trees = {NOW: ROOT, BEFORE: unpack_release(folder)}
    for tree in trees.values():
        for package in ("cemnode", "training"):
            compileall.compile_dir(tree / package, quiet=1)
    return {name: running_from(tree) for name, tree in trees.items()}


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


def medians(prepared, measures, rounds):
    """The median seconds of each measure, which gets what the context `prepared()` yields.

    The measures take turns, so that all meet the same noise. A first round only warms up.
    """
    seconds = {name: [] for name in measures}
    for _ in range(rounds + 1):
        for name, measure in measures.items():
            with prepared() as inputs:
                seconds[name].append(measure(inputs))
    return {name: statistics.median(values[1:]) for name, values in seconds.items()}


def heading(*names):
    """Begin a Markdown table."""
    print()
    row(*names)
    print("|---" * len(names) + "|")


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


class Watched:
    """A node whose log says when results have been stored."""

    def __init__(self, port, log, process):
        self.port, self.log, self.process = port, log, process

    def delivered(self):
        return sum(map(int, re.findall(r"sent (\d+) objects", self.log.read_text())))

    def await_delivered(self, count):
        deadline = time.monotonic() + 300
        while self.delivered() < count:
            assert time.monotonic() < deadline, self.log.read_text()[-2000:]
            time.sleep(0.005)

    def await_idle(self):
        """Wait until its workers have rested for longer than the node takes to find them work."""
        before = None
        while (now := processor_seconds(family(self.process.pid)[1:])) != before:
            before = now
            time.sleep(0.7)

    def round_trip(self, paths, *options, from_last_byte=False):
        """Seconds from the first byte in to the last result stored."""
        before = self.delivered()
        started = time.perf_counter()
        push(self.port, paths, *options)
        if from_last_byte:
            started = time.perf_counter()
        self.await_delivered(before + 1)
        return time.perf_counter() - started


@contextmanager
def watched_node(folder, prefix=(), pacs_options=(), **tables):
    port, pacs_port = free_port(), free_port()
    config = write_config(folder, port, pacs_port, **tables)
    with storescp(folder / "pacs", pacs_port, *pacs_options), serve(config, port, prefix) as node:
        yield Watched(port, folder / "node.log", node)
