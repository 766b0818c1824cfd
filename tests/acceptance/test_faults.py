"""Short versions of the fault runs in `benchmarks`, and faults that need a whole process."""

import os
import re
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psycopg
import pytest
import urllib3
from pydicom.uid import BreastTomosynthesisImageStorage

from benchmarks.damaged_files import send_damaged
from benchmarks.fault_run import fault_run
from benchmarks.traffic import CountingPacs, family, peak_megabytes
from cemnode.config import read_config
from cemnode.phantom.study import write_study
from cemnode.store.data_folder import open_store
from cemnode.store.opening import keep_reserve
from cemnode.store.sql.tables import Lease
from tests.support.images import changed
from tests.support.peers import LOOPBACK, free_port, serve, storescu, wait_for, write_config
from tests.support.postgresql import administer, new_database

END_CONNECTIONS = (
    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname LIKE 'test_%'"
)


def is_leased(data, name):
    with data.database.read() as session:
        return session.get(Lease, name) is not None


def test_kills_and_outages_lose_nothing_and_double_nothing(tmp_path, database):
    figures = fault_run(tmp_path, database, count=9, senders=3, kills=3)
    faults = ["lost or wrong", "reported twice", "objects sent again, changed"]
    assert [figures[fault] for fault in faults] == [0, 0, 0], figures


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_damaged_files_crash_nothing_and_never_read_as_normal(tmp_path):
    outcomes, normal = send_damaged(tmp_path, 60)
    assert (normal, outcomes["internal errors"]) == ([], 0)
    assert min(outcomes["refused"], outcomes["reported as not analysed"], outcomes["marked"]) > 0


def test_a_second_node_takes_over_from_one_that_froze(tmp_path, study, postgresql_port):
    shared = {"database_url": new_database(postgresql_port), "data_dir": str(tmp_path / "data")}
    ports, paths = [free_port(), free_port()], write_study(study[2::3], tmp_path / "study")
    with CountingPacs() as pacs:
        first, second = (
            write_config(tmp_path / str(port), port, pacs.port, node=shared, limits={"workers": 1})
            for port in ports
        )
        with serve(first, ports[0]) as frozen, open_store(read_config(first).node) as data:
            _, worker = family(frozen.pid)
            os.kill(worker, signal.SIGSTOP)
            assert storescu(ports[0], paths).returncode == 0
            wait_for(lambda: is_leased(data, "study 1"))
            frozen.send_signal(signal.SIGSTOP)
            with serve(second, ports[1]):
                # The database drops its connections too.
                administer(postgresql_port, END_CONNECTIONS)
                wait_for(lambda: pacs.studies_with(6))
                for pid in (worker, frozen.pid):
                    os.kill(pid, signal.SIGCONT)
                log = first.with_name("node.log")
                wait_for(lambda: re.search("another process|tried again", log.read_text()))
    assert [len(objects) for objects in pacs.objects.values()] == [6]


def test_a_frozen_database_hangs_neither_senders_nor_probes_nor_the_exit(
    tmp_path, study, postgresql_port
):
    port = free_port()
    console = {"port": free_port(), "password": "long enough"}
    url = new_database(postgresql_port)
    tables = {"node": {"database_url": url}, "console": console, "limits": {"workers": 1}}
    paths = write_study(study[8:9], tmp_path / "study")
    with psycopg.connect(url) as connection:
        server = int(Path(f"/proc/{connection.info.backend_pid}/stat").read_text().split()[3])
    with (
        serve(write_config(tmp_path, port, 1, **tables), port) as node,
        ThreadPoolExecutor() as pool,
    ):
        wait_for(lambda: "console is at" in (tmp_path / "node.log").read_text())
        os.kill(server, signal.SIGSTOP)
        frozen = family(server)
        try:
            for pid in frozen:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGSTOP)
            sent = pool.submit(storescu, port, paths, "-v")
            ready = urllib3.request("GET", f"http://{LOOPBACK}:{console['port']}/ready", timeout=40)
            assert (ready.status, "OutOfResources" in sent.result(60).stderr) == (503, True)
            node.terminate()
            assert node.wait(40) == 0  # as long as the systemd unit waits
        finally:
            for pid in frozen:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGCONT)
    assert not list((tmp_path / "data" / "images").glob("*/*"))


def test_a_study_can_be_deleted_from_a_full_disk(simulated, study, tmp_path):
    private = ["unshare", "--mount", "--map-root-user"]
    if subprocess.run([*private, "true"], capture_output=True, check=False).returncode:
        pytest.skip("this system allows no mount namespace")
    simulated.receive(study[8])
    simulated.settle()
    simulated.close()
    keep_reserve(tmp_path / "data")
    write_config(tmp_path, 0, 1, node={"data_dir": "disk/data"})
    script = """mkdir disk && mount -t tmpfs -o size=20m none disk && cp -a data disk/ || exit 9
        cat /dev/zero > disk/filler; "$@" && ! ls disk/data/images/*/*"""
    delete = [sys.executable, "-m", "cemnode", "studies", "delete", study[8].StudyInstanceUID]
    command = [*private, "sh", "-c", script, "sh", *delete, "--config", "node.toml"]
    assert subprocess.run(command, cwd=tmp_path, check=False).returncode == 0


def test_a_large_object_streams_to_disk(tmp_path, study):
    size, port = 300_000_000, free_port()
    volume = changed(study[8], SOPClassUID=BreastTomosynthesisImageStorage, PixelData=None)
    (path,) = write_study([volume], tmp_path / "study")
    with path.open("ab") as file:
        file.write(b"\xe0\x7f\x10\x00OW\0\0" + size.to_bytes(4, "little"))
        file.truncate(file.tell() + size)
    with serve(write_config(tmp_path, port, 1, limits={"workers": 1}), port) as node:
        before = peak_megabytes(node.pid)[node.pid]
        assert storescu(port, [path]).returncode == 0
        assert peak_megabytes(node.pid)[node.pid] < before + 30
    (stored,) = (tmp_path / "data" / "images").glob("*/*")
    assert stored.stat().st_size > size
    stored.unlink()


def test_sigterm_stops_a_node_whose_peers_hang(tmp_path, study):
    port = free_port()
    with socket.create_server((LOOPBACK, 0)) as mute:
        config = write_config(tmp_path, port, mute.getsockname()[1], 0)
        with serve(config, port) as node, socket.create_connection((LOOPBACK, port)) as stalled:
            stalled.sendall(b"\x01\x00")
            assert storescu(port, write_study(study[8:9], tmp_path / "study")).returncode == 0
            with mute.accept()[0]:
                processes = family(node.pid)
                node.terminate()
                assert node.wait(25) == 0  # the destination's own timeout is longer
    assert not [pid for pid in processes if Path(f"/proc/{pid}").exists()]
    assert "ERROR" not in (tmp_path / "node.log").read_text()
