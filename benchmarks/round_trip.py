"""Time a study through the node, beside peers that only store it.

Compare figures only as ratios within one run.
"""

import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from benchmarks.timing import fresh, medians, push, timed, unit_images, watched_node
from benchmarks.traffic import Studies, megabytes
from tests.support.peers import free_port, orthanc, serve, storescp, write_config

REPEATS, SENDERS, SUSTAINED_STUDIES = 7, 10, 60
ORTHANC = "Orthanc, storing only"


def one_study(folder, studies):
    ports = {name: free_port() for name in ("Orthanc", "storescp")}
    with ExitStack() as stack:
        stack.enter_context(orthanc(folder, ports["Orthanc"], 1))
        stack.enter_context(storescp(folder / "storescp", ports["storescp"]))
        node = stack.enter_context(watched_node(folder / "node"))
        # A rule that sets every image aside leaves a node nothing to do but receive.
        aside = [{"role": "other", "match": {"Modality": "MG"}}]
        idle = stack.enter_context(watched_node(folder / "idle", rules=aside))

        def last_view(paths):
            push(node.port, paths[:-2])
            time.sleep(1)
            return node.round_trip(paths[-2:])[1]

        measures = {
            ORTHANC: lambda paths: timed(push, ports["Orthanc"], paths, called="PACS"),
            "storescp, receiving only": lambda paths: timed(push, ports["storescp"], paths),
            "Node, receiving only": lambda paths: timed(push, idle.port, paths),
            "Node, first byte to last result": lambda paths: node.round_trip(paths)[0],
            "Node, last image to last result": last_view,
        }
        seconds = medians(studies, measures, REPEATS)
    for name, value in seconds.items():
        print(f"{name:42} {value:5.2f} s {value / seconds[ORTHANC]:5.2f}x", flush=True)


def sustained(folder, studies, count=SUSTAINED_STUDIES):
    with ExitStack() as stack:
        batches = [stack.enter_context(fresh(studies)) for _ in range(count)]
        node, peak = stack.enter_context(watched_node(folder)), 0
        pool, started = stack.enter_context(ThreadPoolExecutor(SENDERS)), time.perf_counter()
        sending = [pool.submit(push, node.port, paths) for paths in batches]
        while node.delivered() < 6 * count:
            assert not any(future.exception() for future in sending if future.done())
            peak = max(peak, megabytes(node.process.pid))
            time.sleep(0.5)
        return count / (time.perf_counter() - started) * 3600, peak


def start_to_ready(folder):
    def once():
        port, started = free_port(), time.perf_counter()
        with serve(write_config(folder, port, 1), port):
            return time.perf_counter() - started

    return statistics.median(once() for _ in range(5))


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        studies = Studies(folder, unit_images())
        one_study(folder, studies)
        rate, peak = sustained(folder / "sustained", studies)
        print(f"With {SENDERS} senders: {rate:.0f} studies an hour in at most {peak:.0f} MB")
        print(f"Start to ready: {start_to_ready(folder / 'start'):.2f} s")


if __name__ == "__main__":
    main()
