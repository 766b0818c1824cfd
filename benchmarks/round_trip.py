"""Time a study through `serve` and `analyze`, beside peers that only store it.

Run with `make bench`. Compare figures only as ratios within one run.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cemnode.phantom.anatomy import Lesion
from cemnode.phantom.study import Phantom, simulate_study, write_study
from tests.support.images import LE, REC
from tests.support.peers import free_port, orthanc, serve, storescp, storescu, write_config

STUDIES = 6  # the first warms up and is not counted
SHAPES = [(2850, 2394), (4096, 3328)]


def timed(action, *arguments):
    started = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - started


def push(port, paths, called):
    sent = storescu(port, paths, called=called)
    assert sent.returncode == 0, sent.stderr


def measure(folder, shape):
    studies = []
    for seed in range(2 * STUDIES):
        phantom = Phantom(seed, lesions=(Lesion("L"),), roles=(LE, REC), shape=shape)
        studies.append(write_study(simulate_study(phantom), folder / "studies" / str(seed)))
    port, pacs_port, peer_port = free_port(), free_port(), free_port()
    log = folder / "node.log"

    def delivered(count):
        while log.read_text().count("sent 6 objects") < count:
            time.sleep(0.005)

    def round_trip(paths):
        before = log.read_text().count("sent 6 objects")
        push(port, paths, "CEMNODE")
        delivered(before + 1)

    def after_last_view(paths):
        push(port, paths[:-2], "CEMNODE")
        time.sleep(2)
        return timed(round_trip, paths[-2:])

    def analyze(*paths):
        command = [sys.executable, "-m", "cemnode", "analyze", *paths, "--out", folder / "out"]
        subprocess.run(command, check=True, capture_output=True)

    def median(function, inputs):
        return statistics.median([function(paths) for paths in inputs][1:])

    first, second = studies[:STUDIES], studies[STUDIES:]
    seconds = {}
    with orthanc(folder, peer_port, port):
        seconds["Orthanc, storing only"] = median(
            lambda p: timed(push, peer_port, p, "PACS"), first
        )
    with storescp(folder / "pacs", pacs_port), serve(write_config(folder, port, pacs_port), port):
        seconds["serve: first byte to last result"] = median(lambda p: timed(round_trip, p), first)
        seconds["serve: last view to last result"] = median(after_last_view, second)
    seconds["analyze: one study, with start-up"] = median(lambda p: timed(analyze, *p), first[:4])
    seconds[f"analyze: each of {len(studies)} studies"] = timed(analyze, folder / "studies") / len(
        studies
    )
    return seconds


def main():
    for shape in SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            seconds = measure(Path(folder), shape)
        print(f"Four views, eight images of {shape[0]}x{shape[1]}")
        for name, value in seconds.items():
            print(f"  {name:36} {value:5.2f} s {value / seconds['Orthanc, storing only']:5.2f}x")


if __name__ == "__main__":
    main()
