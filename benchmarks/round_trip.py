"""Time a study through the node, beside 0.3.1 and an Orthanc that only stores it.

    python -m benchmarks.round_trip [--rounds 7] [--studies 30]

It prints tables for docs/measurements.md. Compare figures only within one run.
"""

import argparse
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from unittest.mock import patch

from benchmarks.timing import (
    BEFORE,
    NOW,
    fresh,
    heading,
    medians,
    push,
    releases,
    row,
    timed,
    unit_images,
    watched_node,
)
from benchmarks.traffic import Studies, megabytes
from cemnode.analysis.bundle import released_bundle
from tests.support.peers import free_port, orthanc, serve, write_config

SENDERS = 10
ORTHANC = "Orthanc, storing only"
WHOLE = "The node, first byte in to last result stored"
EVALUATING = "The same with `[evaluation]` and a shadow model"


def one_study(folder, studies, prefixes, rounds):
    with ExitStack() as stack:
        with patch.dict(os.environ, TCP_NODELAY="1"):
            stack.enter_context(orthanc(folder, pacs := free_port(), 1))

        def start(name, release=NOW, **tables):
            return stack.enter_context(watched_node(folder / name, prefixes[release], **tables))

        node = start("node")
        shadow = {"name": "same", "detector": str(released_bundle("detector"))}
        evaluating = start("evaluating", evaluation={"shadows": [shadow]})
        # A rule that sets every image aside leaves a node nothing to do but receive.
        idle = start("idle", rules=[{"role": "other", "match": {"Modality": "MG"}}])

        def with_shadow(paths):
            seconds = evaluating.round_trip(paths)
            evaluating.await_idle()  # its crops and shadow would slow the next row
            return seconds

        def last_view(paths):
            push(node.port, paths[:-2])
            time.sleep(1)
            return node.round_trip(paths[-2:], from_last_byte=True)

        measures = {
            ORTHANC: partial(timed, push, pacs, called="PACS"),
            "The node, receiving only": partial(timed, push, idle.port),
            WHOLE: node.round_trip,
            EVALUATING: with_shadow,
            "0.3.1, first byte in to last result stored": start("before", BEFORE).round_trip,
            "The node, last image in to last result stored, if that view comes 1 s late": last_view,
        }
        seconds = medians(partial(fresh, studies), measures, rounds)
    heading("One study", "Time", "Against Orthanc")
    for name, value in seconds.items():
        row(name, f"{value:.2f} s", f"{value / seconds[ORTHANC]:.2f}")
    print(f"\nWith an evaluation against without: {seconds[EVALUATING] / seconds[WHOLE]:.2f}")


def sustained(folder, studies, prefix, count):
    """Studies an hour, and the most memory in MB."""
    with ExitStack() as stack:
        first, *batches = [stack.enter_context(fresh(studies)) for _ in range(count + 1)]
        node = stack.enter_context(watched_node(folder, prefix))
        node.round_trip(first)
        expected = node.delivered() * (count + 1)
        pool = stack.enter_context(ThreadPoolExecutor(SENDERS))
        started = time.perf_counter()
        sending = [pool.submit(push, node.port, paths) for paths in batches]
        peak = 0
        while node.delivered() < expected:
            assert not any(future.exception() for future in sending if future.done())
            peak = max(peak, megabytes(node.process.pid))
            time.sleep(0.2)
        return count / (time.perf_counter() - started) * 3600, peak


def start_to_ready(folder, prefix):
    port = free_port()
    started = time.perf_counter()
    with serve(write_config(folder, port, 1), port, prefix):
        return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--studies", type=int, default=30, help=f"from {SENDERS} senders at once")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        prefixes = releases(folder)
        studies = Studies(folder, unit_images())
        one_study(folder, studies, prefixes, arguments.rounds)

        starts = {
            name: lambda _, name=name: start_to_ready(folder / f"start {name}", prefixes[name])
            for name in prefixes
        }
        ready = medians(ExitStack, starts, min(3, arguments.rounds))
        heading("Release", f"Studies an hour from {SENDERS} senders", "Memory", "Start to ready")
        for name, prefix in prefixes.items():
            rate, peak = sustained(folder / f"load {name}", studies, prefix, arguments.studies)
            row(name, f"{rate:,.0f}", f"{peak:,.0f} MB", f"{ready[name]:.1f} s")


if __name__ == "__main__":
    main()
