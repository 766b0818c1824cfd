"""Crops stand in for the DICOM files, and shadow bundles run over them."""

import csv
import json
import shutil
from contextlib import closing
from dataclasses import replace

import cv2
import numpy as np
import pytest

from cemnode.analysis.bundle import released_bundle
from cemnode.cli.main import main
from cemnode.evaluation.exams import Grade, Region
from cemnode.phantom.study import DEMO, simulate_study
from tests.support.exams import evaluating_config
from tests.support.images import LE, REC, changed, with_pixels
from tests.support.peers import wait_for
from tests.support.simulation import SimulatedNode, real_pipeline


def detector_with(folder, **keys):
    shutil.copytree(released_bundle("detector"), folder)
    manifest = json.loads((folder / "manifest.json").read_text())
    (folder / "manifest.json").write_text(json.dumps(manifest | keys))
    return str(folder)


def turned(image):
    """Stored on its side, as some scanners do."""
    orientation = list(image.PatientOrientation)[::-1]
    return with_pixels(image, image.pixel_array.T, PatientOrientation=orientation)


@pytest.mark.parametrize("store", [changed, turned])
def test_the_live_bundles_give_the_live_result_on_shrunk_crops(tmp_path, store):
    positions = DEMO.positions[::2]
    images = simulate_study(replace(DEMO, shape=(1424, 1196), positions=positions, roles=(LE, REC)))
    shadows = [{"name": "same", "detector": released_bundle("detector")}]
    evaluation = {"crop_pixels": 900, "shadows": shadows}
    with closing(SimulatedNode(tmp_path, real_pipeline(), evaluation=evaluation)) as node:
        node.receive(*map(store, images))
        node.settle()
        uid = images[0].StudyInstanceUID
        opened = node.data.exams.open(uid)
        shadow = node.data.exams.shadow_result(uid, "same")
    live = opened.result
    assert {max(view.shape) for view in opened.views} == {900}
    assert (shadow.status, shadow.missing_views) == (live.status, live.missing_views)
    for ours, theirs in zip(live.views, shadow.views, strict=True):
        assert theirs.score == pytest.approx(ours.score, abs=0.03)
        assert theirs.bpe.mean_grade == pytest.approx(ours.bpe.mean_grade, abs=0.05)
    (mark,) = live.views[1].marks
    assert shadow.views[1].marks[0].box == pytest.approx(mark.box, abs=8)
    assert opened.exam.shadows["same"].detector == opened.exam.detector

    right, left = (cv2.imread(str(opened.crops[view.label, REC]), 0) for view in opened.views)
    assert right[:, -5].mean() > right[:, 5].mean()  # the chest wall
    assert left[:, 5].mean() > left[:, -5].mean()
    (box,) = opened.views[1].boxes_to_crop([mark.box])
    x0, y0, x1, y1 = box.astype(int)
    assert left[y0:y1, x0:x1].mean() > np.median(left[left > 0]) + 10
    assert opened.views[1].boxes_from_crop([box])[0] == pytest.approx(mark.box)


def test_a_broken_shadow_costs_nothing_else_and_no_shadow_sends(start, study, tmp_path):
    wrong_size = {"kind": "breast_crop", "rows": 64, "columns": 64}
    shadows = [
        {"name": "absent", "bpe": "nowhere"},
        {"name": "broken", "detector": detector_with(tmp_path / "broken", geometry=wrong_size)},
        {"name": "shy", "detector": detector_with(tmp_path / "shy", threshold=1, version="shy")},
    ]
    node = start(0, evaluation={"shadows": shadows})
    node.send(study[8])
    uid = study[8].StudyInstanceUID
    exam = wait_for(lambda: (kept := node.data.exams.open(uid)) and kept.exam.shadows and kept.exam)
    assert exam.shadows.keys() == {"shy"}
    assert (exam.breasts["L"].marks, exam.shadows["shy"].breasts["L"].marks) == (1, 0)
    assert (len(node.settled()), node.trail(study[8]).count("analysed")) == (3, 1)
    assert main(node.arguments("check")) == 1


def test_the_commands_run_a_shadow_over_kept_crops_and_export_it(tmp_path, study, database, capsys):
    uid = study[8].StudyInstanceUID
    shadow = {"name": "next", "detector": detector_with(tmp_path / "next", version="next")}
    config = evaluating_config(tmp_path, database, shadows=[shadow])

    def run(*words):
        assert main([*map(str, words), "--config", str(config)]) == 0
        return capsys.readouterr().out

    def table(name):
        return list(csv.DictReader((tmp_path / "out" / name).read_text("utf-8-sig").splitlines()))

    tables = {"evaluation": {}, "destinations": []}
    with closing(SimulatedNode(tmp_path / "data", real_pipeline(), database, **tables)) as node:
        node.receive(study[8])
        node.settle()
        node.data.retention.expire(0, True)
        shown = node.data.exams.open(uid)
        node.data.reviews.grade(uid, "ann", shown.pictures, {"L": Grade(2, "4A")})
        drawn = Region("L CC", "L", (1, 2, 30, 40))
        node.data.reviews.finish(uid, "ann", shown.marks, {1: False}, [drawn])
        node.receive(changed(study[2], StudyInstanceUID="1.9"))
    assert "analysed 1 of 1" in run("shadow", "run")
    assert "analysed 0 of 0" in run("shadow", "run", "next")

    assert "1 waiting" in run("export", "--out", tmp_path / "out")
    left = table("breasts.csv")[1]
    assert float(left["shadow_next_score"]) == pytest.approx(float(left["score"]), abs=1e-5)
    (review,) = table("reviews.csv")
    assert (review["bpe"], review["birads"], review["rejected"]) == ("moderate", "4A", "1")
    assert (review["missed_boxes"], review["reader"] == "ann") == ("L CC: 1 2 30 40", False)
    assert table("lesions.csv")[0]["rejected_by"] == "1"

    run("patients", "export", study[8].PatientID, "--out", tmp_path / "hers")
    (exam,) = json.loads((tmp_path / "hers" / "patient.json").read_text())["exams"]
    assert exam["reviews"][0]["grades"]["L"] == {"bpe": 2, "birads": "4A"}
    assert exam["shadows"]["next"]["models"]["detection"]["version"] == "next"
    assert (tmp_path / "hers" / exam["crops"][0]["file"]).exists()
