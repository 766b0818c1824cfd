"""Other inputs, other interfaces and larger sizes than the usual study, beside 0.3.1.

    python -m benchmarks.wide [PART...] [--rounds 3] [--studies 30]

It prints tables for docs/measurements.md. Compare figures only within one run.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from multiprocessing.pool import ThreadPool
from pathlib import Path

import urllib3
from pydicom import dcmread
from sqlalchemy import insert

from benchmarks.timing import (
    BEFORE,
    NOW,
    fresh,
    heading,
    medians,
    releases,
    row,
    timed,
    unit_images,
    watched_node,
)
from benchmarks.traffic import Studies, peak_megabytes
from cemnode.config import read_config
from cemnode.phantom.study import write_study
from cemnode.store.data_folder import open_store
from cemnode.store.sql.tables import Delivery, Image, OutputFile, Study, Version
from tests.support.certificates import certificate
from tests.support.images import as_jpeg_2000, retaken
from tests.support.peers import dcmtk, free_port, serve, wait_for, write_config

COLUMNS = "Time", "In 0.3.1", "Times as fast", "Memory", "In 0.3.1"


def show(name, seconds, peaks):
    """A row of `COLUMNS`. `peaks` has, by release, the highest memory of each of its processes."""
    times = (f"{seconds[release]:.2f} s" for release in (NOW, BEFORE))
    memory = (f"{sum(peaks[release].values()):,.0f} MB" for release in (NOW, BEFORE))
    row(name, *times, f"{seconds[BEFORE] / seconds[NOW]:.2f}", *memory)


def command(prefix, peaks, words):
    """The seconds that `python -m` takes with these words. `peaks` gets its processes' memory."""
    peaks.clear()
    started = time.perf_counter()
    line = [*prefix, sys.executable, "-m", *map(str, words)]
    with subprocess.Popen(line, stdout=subprocess.DEVNULL) as process, ThreadPool(1) as pool:
        ended = pool.apply_async(lambda: (process.wait(), time.perf_counter()))
        while not ended.ready():
            peaks |= peak_megabytes(process.pid)
            ended.wait(0.25)
    status, ended_at = ended.get()
    assert status == 0
    return ended_at - started


def compare_commands(name, prefixes, rounds, *words):
    """The words are followed by `--out` and a folder that is not there yet."""

    @contextmanager
    def with_out():
        with tempfile.TemporaryDirectory() as scratch:
            yield [*words, "--out", Path(scratch, "out")]

    peaks = {release: {} for release in prefixes}
    measures = {each: partial(command, prefixes[each], peaks[each]) for each in prefixes}
    show(name, medians(with_out, measures, rounds), peaks)


def inputs(folder, prefixes, arguments):
    images, authority = unit_images(), certificate(folder, "authority")
    pem, key = certificate(folder, "peer", authority)
    tls, keys = ["+tls", key, pem, "+cf", authority[0]], {"certificate": pem, "key": key}

    def coded(tool):
        for path in write_study(images, folder / "coded"):
            dcmtk(tool, path, path)
            yield dcmread(path)

    def trip(name, images, *options, **settings):
        with ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            studies = Studies(scratch, list(images))
            nodes = {
                release: stack.enter_context(watched_node(scratch / release, prefix, **settings))
                for release, prefix in prefixes.items()
            }
            measures = {
                release: lambda paths, node=node: node.round_trip(paths, *options)
                for release, node in nodes.items()
            }
            seconds = medians(partial(fresh, studies), measures, arguments.rounds)
            show(name, seconds, {n: peak_megabytes(node.process.pid) for n, node in nodes.items()})

    heading("First byte in to last result stored", *COLUMNS)
    trip("JPEG Lossless", coded("dcmcjpeg"), "-xs")
    trip("JPEG-LS", coded("dcmcjpls"), "-xt")
    trip("JPEG 2000", map(as_jpeg_2000, images), "-xv")
    trip("RLE", coded("dcmcrle"), "-xr")
    trip("4096x3328", unit_images((4096, 3328)))
    uids = (f"2.25.{n}.{'1' * 20}" for n in range(100, 999))
    retakes = [retaken(each, n, SOPInstanceUID=next(uids)) for n in range(5) for each in images]
    trip("40 images", retakes)
    outputs = ["sr", "heatmap", "cad_sr", "gsps"]
    trip("With `cad_sr` and `gsps`", images, destinations={"outputs": outputs})
    secured = {"node": {"tls": keys}, "destinations": {"tls": keys | {"authority": authority[0]}}}
    trip("TLS in and out", images, *tls, pacs_options=tls, **secured)


def cohort(folder, prefixes, arguments):
    """It takes 110 MB of disk for each study."""
    studies, count = Studies(folder, unit_images()), arguments.studies
    (archive := folder / "archive").mkdir()
    paths = [path.rename(archive / path.name) for n in range(count) for path in studies.write(n)]
    uids = [studies.uid(number, index) for number in range(count) for index in (2, 4, 6, 8)]
    labels = folder / "labels.csv"
    labels.write_text("\n".join(["image_uid,bpe", *(f"{uid},mild" for uid in uids)]))
    os.sync()

    def analyze(name, rounds, *words):
        compare_commands(name, prefixes, rounds, "cemnode", "analyze", *words)

    heading("Command", *COLUMNS)
    analyze("`cemnode analyze`, one study", arguments.rounds, *paths[:8])
    analyze(f"The same, {count} studies", 1, archive)
    analyze("The same with `--results-only`", arguments.rounds, archive, "--results-only")
    words = "cemtrain", "import", "dicom", archive, "--labels", labels
    compare_commands(f"`cemtrain import dicom`, {len(uids)} views with LE", prefixes, 1, *words)


def database(folder, prefixes, arguments, count=100_000):
    port, console = free_port(), {"port": free_port(), "password": "benchmark"}
    config = write_config(folder, port, 1, console=console)
    with open_store(read_config(config).node) as data, data.database.write() as session:
        _fill(session, count)

    def run(*words):
        return lambda _: command(prefixes[NOW], {}, ["cemnode", *words])

    login = urllib3.make_headers(basic_auth="admin:benchmark")
    with serve(config, port), urllib3.PoolManager(headers=login) as pool:
        wait_for(lambda: "console is at" in (folder / "node.log").read_text())

        def get(path):
            url = f"http://127.0.0.1:{console['port']}{path}"
            assert pool.request("GET", url, redirect=False).status == 200
            return lambda _: timed(pool.request, "GET", url)

        pages = "/", "/?page=1000", "/?q=name777", "/?state=failed", "/study?uid=1.777", "/metrics"
        measures = {
            "`cemnode --help`": run("--help"),
            "`cemnode studies list`": run("studies", "list", "--config", config),
            **{f"The console's `{path}`": get(path) for path in pages},
        }
        heading(f"With {count:,} studies in SQLite", "Time")
        for name, seconds in medians(ExitStack, measures, arguments.rounds).items():
            row(name, f"{1000 * seconds:.0f} ms")


def _fill(session, count):
    numbers, now = range(1, count + 1), time.time()
    done = {"waiting": False, "revision": 8, "status": "complete"}
    output = {"kind": "sr", "sop_class_uid": "1", "sop_instance_uid": "1", "series_uid": "1"}
    tables = {
        Study: [
            done
            | {
                "id": n,
                "uid": f"1.{n}",
                "last_received_at": now - n,
                "search_text": f"name{n}^anna {n} a{n}",
            }
            for n in numbers
        ],
        Image: [
            {"study_id": n, "uid": f"2.{n}", "file": "", "sender": "", "received_at": 0}
            for n in [*numbers] * 8
        ],
        Version: [
            {"id": n, "study_id": n, "number": 1, "result": "", "created_at": 0} for n in numbers
        ],
        OutputFile: [output | {"version_id": n, "file": ""} for n in [*numbers] * 6],
        Delivery: [
            {"output_id": n + 1, "destination": "pacs", "state": "sent"} for n in range(6 * count)
        ],
    }
    for table, rows in tables.items():
        session.execute(insert(table.__table__), rows)


def main():
    parts = {part.__name__: part for part in (cohort, inputs, database)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--studies", type=int, default=30, help="in the cohort")
    arguments = parser.parse_args()
    for part in [parts[name] for name in arguments.parts or parts]:
        with tempfile.TemporaryDirectory() as scratch:
            part(Path(scratch), releases(Path(scratch)), arguments)


if __name__ == "__main__":
    main()
