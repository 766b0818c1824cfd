import os
import signal
import subprocess
from pathlib import Path

from cemnode.phantom.study import write_study
from tests.support.images import as_jpeg_2000, changed, report_text
from tests.support.nodes import reports
from tests.support.peers import storescu


def worker_ids():
    found = subprocess.run(
        ["pgrep", "-P", str(os.getpid()), "-f", "worker_main"], capture_output=True
    )
    return set(map(int, found.stdout.split()))


def test_a_decoder_that_crashes_or_hangs_costs_its_view_only(start, study, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "support" / "faulty_codec")
    node = start(1, limits={"decode_seconds": 2})
    crashing, hanging, sound = map(as_jpeg_2000, study[2:9:3])
    images = [changed(crashing, Rows=111), changed(hanging, Rows=222), sound]
    assert storescu(node.port, write_study(images, tmp_path / "study"), "-xv").returncode == 0
    text = report_text(reports(node.settled())[-1])
    assert "R CC: its decoding or analysis crashed" in text
    assert "R MLO: its decoding or analysis took too long" in text
    assert "Right breast: NOT ASSESSED" in text
    assert "Left breast: 1 suspicious lesion on L CC" in text


def test_a_worker_that_stays_stopped_is_replaced(start, study, monkeypatch):
    monkeypatch.setattr("cemnode.pipeline.workers.STOPPED_SECONDS", 1)
    others = worker_ids()
    node = start(0.2)
    (worker,) = worker_ids() - others
    os.kill(worker, signal.SIGSTOP)
    node.send(study[8])
    node.analysed()
    assert node.result(study[8]).status == "complete"


def test_a_worker_that_is_killed_at_work_blames_no_image(start, study, pipeline):
    others, node = worker_ids(), start(0.2)
    (worker,) = worker_ids() - others
    os.kill(worker, signal.SIGSTOP)
    node.send(study[8])
    os.kill(worker, signal.SIGKILL)
    node.analysed()
    assert node.result(study[8]).status == "complete"
