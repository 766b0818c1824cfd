"""`cemnode serve` as its own process, with real peers."""

import os
import re
import signal
import socket
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
import pytest
from pydicom import dcmread

from cemnode.phantom.mammogram import Exposure, mammogram
from cemnode.phantom.study import write_study
from tests.support import validators
from tests.support.images import REC, report_text
from tests.support.peers import (
    LOOPBACK,
    free_port,
    orthanc,
    serve,
    storescp,
    storescu,
    wait_for,
    write_config,
)

PATIENT = "P74"  # cancer in the left breast; a test of the path, as the models trained on her


@pytest.fixture(params=["phantom", "real"])
def paths(request, study, tmp_path):
    if request.param == "real":
        folder = request.getfixturevalue("shared") / "cdd-cesm" / "Subtracted images of CDD-CESM"
        study = []
        for side, view in [(side, view) for side in "RL" for view in ("CC", "MLO")]:
            crop = cv2.imread(str(folder / f"{PATIENT}_{side}_CM_{view}.png"), cv2.IMREAD_GRAYSCALE)
            air = (0, 1084) if side == "L" else (1084, 0)
            picture = np.pad(cv2.resize(crop, (1310, 2350)), ((250, 250), air))
            study.append(mammogram(picture, REC, Exposure(PATIENT, side, view)))
    return write_study(study, tmp_path / "study")


def logged(folder, text):
    return wait_for(lambda: text in (folder / "node.log").read_text())


def check_results(objects, folder):
    (report,) = (o for o in objects if o.Modality == "SR")
    assert re.search(r"Left breast: 1 suspicious lesion on L CC, L MLO", report_text(report))
    assert "Right breast: no mark" in report_text(report)
    assert sum(o.Modality == "OT" for o in objects) == 5
    for path in write_study([o for o in objects if o.Modality != "MG"], folder / "returned"):
        assert validators.dciodvfy(path) == []


def test_dcmtk(paths, tmp_path):
    port, pacs_port = free_port(), free_port()
    config = write_config(tmp_path, port, pacs_port)
    with storescp(tmp_path / "pacs", pacs_port) as received, serve(config, port) as node:
        assert storescu(port, paths).returncode == 0
        logged(tmp_path, "sent 6 objects")
        check_results(received(), tmp_path)
        with socket.create_connection((LOOPBACK, port)):  # an idle peer must not block the exit
            node.terminate()
            assert node.wait(20) == 0
    source = dcmread(paths[0])
    assert source.PatientID not in (tmp_path / "node.log").read_text()


def test_orthanc(paths, tmp_path):
    port, pacs_port = free_port(), free_port()
    config = write_config(tmp_path, port, pacs_port, sender="PACS")
    with orthanc(tmp_path, pacs_port, port) as call, serve(config, port):
        (study,) = {call("/instances", path.read_bytes())["ParentStudy"] for path in paths}
        call("/modalities/cemnode/store", study.encode())
        logged(tmp_path, "sent 6 objects")
        assert call("/studies") == [study]
        files = [call(f"/instances/{instance}/file") for instance in call("/instances")]
        check_results([dcmread(BytesIO(file)) for file in files], tmp_path)

        # Forwarding the whole study again, results included, must start no loop.
        call("/modalities/cemnode/store", study.encode())
    assert (tmp_path / "node.log").read_text().count("; version") == 1


def test_acknowledged_images_and_queued_results_survive_a_kill(study, tmp_path):
    port, pacs_port = free_port(), free_port()
    config, paths = write_config(tmp_path, port, pacs_port), write_study(study, tmp_path / "study")
    with serve(config, port) as node:
        assert storescu(port, paths[:9]).returncode == 0
        node.kill()
    with serve(config, port) as node:
        assert storescu(port, paths[9:]).returncode == 0
        logged(tmp_path, "will be retried")
        node.kill()
    with storescp(tmp_path / "pacs", pacs_port) as received, serve(config, port):
        logged(tmp_path, "sent 6 objects")
        check_results(received(), tmp_path)


def test_a_signal_that_lands_on_a_worker_thread_stops_the_node(tmp_path):
    port = free_port()
    with serve(write_config(tmp_path, port, free_port()), port) as node:
        logged(tmp_path, "is listening")
        # The oldest after the main thread; a newer one may be a connection that is ending.
        worker = sorted(int(task.name) for task in Path(f"/proc/{node.pid}/task").iterdir())[1]
        os.kill(worker, signal.SIGTERM)  # Linux prefers the thread that is named
        assert node.wait(20) == 0
