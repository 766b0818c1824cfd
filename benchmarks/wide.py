"""Other inputs, other interfaces and larger sizes than the usual study.

python -m benchmarks.wide [PART...]
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import urllib3
from pydicom import dcmread
from sqlalchemy import insert

from benchmarks.round_trip import sustained
from benchmarks.timing import medians, timed, unit_images, watched_node
from benchmarks.traffic import Studies, peak_megabytes
from cemnode.config import read_config
from cemnode.phantom.study import write_study
from cemnode.store.data_folder import open_store
from cemnode.store.sql.tables import Delivery, Image, OutputFile, Study, Version
from tests.support.certificates import certificate
from tests.support.images import as_jpeg_2000, retaken
from tests.support.peers import dcmtk, free_port, serve, wait_for, write_config


def command(module, *arguments):
    """Its seconds, and the most memory that its processes had, each at its own peak."""
    started, peaks = time.perf_counter(), {}
    quiet = {"stdout": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-m", module, *map(str, arguments)], **quiet) as process:
        while process.returncode is None:
            peaks |= peak_megabytes(process.pid)
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.5)
    assert process.returncode == 0
    return time.perf_counter() - started, sum(peaks.values())


def show(name, seconds, memory=None):
    print(f"{name:48} {seconds:7.3f} s{f' {memory:5.0f} MB' if memory else ''}", flush=True)


def inputs(folder):
    images, authority = unit_images(), certificate(folder, "authority")
    pem, key = certificate(folder, "peer", authority)
    tls, keys = ["+tls", key, pem, "+cf", authority[0]], {"certificate": pem, "key": key}

    def coded(tool):
        for path in write_study(images, folder / "coded"):
            dcmtk(tool, path, path)
            yield dcmread(path)

    def trip(name, images, *options, pacs_options=(), **tables):
        with tempfile.TemporaryDirectory() as scratch:
            studies = Studies(Path(scratch), list(images))
            with watched_node(Path(scratch), pacs_options, **tables) as node:
                seconds = medians(studies, {0: lambda p: node.round_trip(p, *options)[0]}, 5)[0]
                show(name, seconds, sum(peak_megabytes(node.process.pid).values()))

    trip("The usual study", images)
    trip("JPEG Lossless", coded("dcmcjpeg"), "-xs")
    trip("JPEG-LS", coded("dcmcjpls"), "-xt")
    trip("JPEG 2000", map(as_jpeg_2000, images), "-xv")
    trip("RLE", coded("dcmcrle"), "-xr")
    trip("4096x3328", unit_images((4096, 3328)))
    for times in (5, 10):
        uids = (f"2.25.{n}.{'1' * 20}" for n in range(100, 999))
        retakes = [retaken(i, n, SOPInstanceUID=next(uids)) for n in range(times) for i in images]
        trip(f"{8 * times} images", retakes)
    trip("All four outputs", images, destinations={"outputs": ["sr", "heatmap", "cad_sr", "gsps"]})
    secured = {"node": {"tls": keys}, "destinations": {"tls": keys | {"authority": authority[0]}}}
    trip("TLS in and out", images, *tls, pacs_options=tls, **secured)


def cores(folder):
    studies, available = Studies(folder, unit_images()), os.sched_getaffinity(0)
    for count in (1, 2):
        os.sched_setaffinity(0, sorted(available)[:count])
        rate, _ = sustained(folder / str(count), studies, 15)
        print(f"On {count} cores: {rate:.0f} studies an hour")
    os.sched_setaffinity(0, available)


def cohort(folder, count=500):
    """Without LE images, of which only headers are read. It takes 35 GB of disk."""
    studies = Studies(folder, unit_images()[1::2])
    (archive := folder / "archive").mkdir()
    paths = [path.rename(archive / path.name) for n in range(count) for path in studies.write(n)]
    os.sync()
    once = [command("cemnode", "analyze", *paths[:4], "--out", folder / f"{n}") for n in range(3)]
    show("analyze, one study", *sorted(once)[1])
    for name in (f"analyze, {count} studies", "the same, resumed"):
        show(name, *command("cemnode", "analyze", archive, "--out", folder / "out"))


def importing(folder, count=50):
    studies, archive = Studies(folder, unit_images()), folder / "archive"
    archive.mkdir()
    for path in (path for number in range(count) for path in studies.write(number)):
        path.rename(archive / path.name)
    uids = [studies.uid(number, index) for number in range(count) for index in (2, 4, 6, 8)]
    (folder / "labels.csv").write_text(
        "\n".join(["image_uid,bpe", *(f"{uid},mild" for uid in uids)])
    )
    options = ["--labels", folder / "labels.csv", "--out", folder / "data"]
    show(
        f"import, {len(uids)} views with LE",
        *command("cemtrain", "import", "dicom", archive, *options),
    )


def database(folder, count=100_000):
    port, console = free_port(), {"port": free_port(), "password": "benchmark"}
    config = write_config(folder, port, 1, console=console)
    with open_store(read_config(config).node) as data, data.database.write() as session:
        _fill(session, count)
    show("studies list", command("cemnode", "studies", "list", "--config", config)[0])
    show("--help", command("cemnode", "--help")[0])
    login, url = (
        urllib3.make_headers(basic_auth="admin:benchmark"),
        f"http://127.0.0.1:{console['port']}",
    )
    with serve(config, port), urllib3.PoolManager(headers=login) as pool:
        wait_for(lambda: "console is at" in (folder / "node.log").read_text())
        for path in (
            "/",
            "/?page=1000",
            "/?q=name777",
            "/?state=failed",
            "/study?uid=1.777",
            "/metrics",
        ):
            assert pool.request("GET", url + path).status == 200
            show(
                f"console {path}",
                statistics.median(timed(pool.request, "GET", url + path) for _ in range(5)),
            )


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


PARTS = {part.__name__: part for part in (inputs, cores, database, importing, cohort)}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[part](Path(scratch))
