"""Real DICOM peers and node processes, on loopback."""

import itertools
import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress

import tomli_w
from pydicom import dcmread

LOOPBACK = "127.0.0.1"


# Below the range from which Linux picks ports for outgoing connections, and apart per process.
_FIRST_PORT = 12_000 + os.getpid() % 40 * 500
_ports = itertools.cycle(range(_FIRST_PORT, _FIRST_PORT + 500))


def free_port():
    for port in itertools.islice(_ports, 500):
        with socket.socket() as probe, suppress(OSError):
            probe.bind((LOOPBACK, port))
            return port
    raise OSError("no port is free")


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return value


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


@contextmanager
def server(command, port, log):
    with log.open("a") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output)
    try:
        wait_for(lambda: process.poll() is not None or is_listening(port))
        assert process.poll() is None, log.read_text()
        yield process
    finally:
        process.terminate()
        process.wait(60)


def dcmtk(tool, *arguments):
    """pynetdicom installs programs of the same names, so the system's are asked for by path."""
    command = [f"/usr/bin/{tool}", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, errors="replace")


def storescu(port, paths, *options, sender="MODALITY", called="CEMNODE"):
    return dcmtk("storescu", "-R", *options, "-aet", sender, "-aec", called, LOOPBACK, port, *paths)


@contextmanager
def storescp(folder, port, *options):
    """Yields a function that lists the objects received so far."""
    folder.mkdir(exist_ok=True)
    command = ["/usr/bin/storescp", "-aet", "PACS", "-od", folder, *options, port]
    with server(command, port, folder.with_suffix(".log")):
        yield lambda: [dcmread(path) for path in sorted(folder.iterdir())]


def write_config(folder, port, pacs_port, quiet_seconds=600, sender="MODALITY", **tables):
    """`tables` add keys; a dict under `destinations` or `sources` adds them to the first."""
    pacs = {"name": "pacs", "ae_title": "PACS", "host": LOOPBACK, "port": pacs_port}
    node = {"host": LOOPBACK, "port": port, "data_dir": "data", "quiet_seconds": quiet_seconds}
    settings = {"node": node, "sources": [{"ae_title": sender}], "destinations": [pacs]}
    for name, more in tables.items():
        table = settings.setdefault(name, type(more)())
        if isinstance(more, list):
            table += more
        else:
            (table[0] if isinstance(table, list) else table).update(more)
    folder.mkdir(exist_ok=True)
    (folder / "node.toml").write_text(tomli_w.dumps(settings))
    return folder / "node.toml"


def serve(config, port, prefix=()):
    command = [*prefix, sys.executable, "-m", "cemnode", "serve", "--config", config]
    return server(command, port, config.with_name("node.log"))


@contextmanager
def orthanc(folder, dicom_port, node_port, headers=None, **more_settings):
    """Yields a function that calls its REST interface, which is at that function's `url`."""
    http_port = free_port()
    settings = {
        "StorageDirectory": str(folder / "orthanc"),
        "IndexDirectory": str(folder / "orthanc"),
        "HttpPort": http_port,
        "RemoteAccessAllowed": False,
        "DicomAet": "PACS",
        "DicomPort": dicom_port,
        "DicomModalities": {"cemnode": ["CEMNODE", LOOPBACK, node_port]},
        "Plugins": ["/usr/share/orthanc/plugins/libOrthancDicomWeb.so"],
        **more_settings,
    }
    (folder / "orthanc.json").write_text(json.dumps(settings))
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def call(path, body=None):
        with opener.open(urllib.request.Request(call.url + path, body, headers or {})) as reply:
            content = reply.read()
            return json.loads(content) if "json" in reply.headers["Content-Type"] else content

    call.url = f"http://{LOOPBACK}:{http_port}"
    with server(["/usr/sbin/Orthanc", folder / "orthanc.json"], http_port, folder / "orthanc.log"):
        yield call
