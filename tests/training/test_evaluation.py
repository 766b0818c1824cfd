"""The files that `evaluate` writes, on a site's data."""

import hashlib
import json

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from cemnode.evaluation.label_sheets import read_table
from cemtrain.data.conditions import Condition
from cemtrain.data.dataset import CaseSet
from tests.training.commands import cemtrain, variant


def own_detector(folder):
    """A bundle that cemtrain did not make: one box, whose score is the brightest grey level."""
    nodes = [
        helper.make_node("ReduceMax", ["grey", "plane"], ["brightest"], keepdims=0),
        helper.make_node("Div", ["brightest", "white"], ["scores"]),
        helper.make_node("Identity", ["box"], ["boxes"]),
    ]
    constants = {
        "plane": np.array([2, 3]),
        "white": np.full((1, 1, 1), 255, np.float32),
        "box": np.array([[[0, 0.2, 0.8, 0.8]]], np.float32),
    }
    shapes = {"grey": [1, 1, 48, 32], "boxes": [1, 1, 4], "scores": [1, 1, 1]}
    grey, *outputs = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
        for name, shape in shapes.items()
    )
    stored = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "own", [grey], outputs, stored)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)
    weights = model.SerializeToString()
    member = {"file": "own.onnx", "sha256": hashlib.sha256(weights).hexdigest()}
    manifest = {"task": "detection", "name": "own", "version": "1", "members": [member]}
    manifest |= {"channels": ["REC"], "geometry": {"rows": 48, "columns": 32}, "labels": "None."}
    manifest |= {"classes": ["malignant"], "threshold": 0.5}
    folder.mkdir()
    (folder / "own.onnx").write_bytes(weights)
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder


def test_ones_own_onnx_is_scored_and_every_case_is_a_row(site, tmp_path):
    data = variant(site, tmp_path / "data", lambda case: case.fold == 2, pathology=None)
    data = variant(data, tmp_path / "named", scanner="=cmd|<b>$^$")
    out = tmp_path / "out"
    bundle = own_detector(tmp_path / "own")
    assert cemtrain("evaluate", "--data", data, "--detector", bundle, "--out", out) == 0
    results = json.loads((out / "results.json").read_text())
    assert "own does not say which patients it learned from" in results["method"]
    assert (results["detection"]["images"], results["cohort"]["Patients"]["Scored"]) == (16, 16)
    assert "<b>$" not in (out / "report.html").read_text()
    assert "\"'=cmd" in (out / "predictions.csv").read_text("utf-8-sig")

    views = read_table(out / "predictions.csv", ["case", "score", "marks"])
    assert [row["case"] for row in views] == [case.name for case in CaseSet.load(data).cases]
    assert all(row.integer("marks") == (row.decimal("score") >= 0.5) for row in views)
    breasts = read_table(out / "breasts.csv", ["malignant", "marked"])
    marked = [row["marked"] == "True" for row in breasts if row["malignant"] == "True"]
    sensitivity = results["detection"]["sensitivity"]
    assert (sensitivity["count"], sensitivity["total"]) == (sum(marked), 8)
    assert len(read_table(out / "findings.csv", ["case", "x0"])) == 24


def test_a_sites_bpe_results_are_split_by_lesion_type(site, tmp_path):
    data = variant(site, tmp_path / "data", lambda case: case.outlines, lesion_type="non-mass")
    options = ["--data", data, "--bpe", "released", "--fold", 0, "--out", tmp_path / "out"]
    assert cemtrain("evaluate", *options) == 0
    results = json.loads((tmp_path / "out" / "results.json").read_text())
    groups = results["bpe"]["subgroups"]
    assert (groups["no lesion"]["images"], groups["non-mass"]["images"]) == (4, 4)
    assert results["cohort"]["Images, non-mass"] == {"Scored": 4, "Others": 8}


@pytest.mark.parametrize("view", ["ML", "LM", "XCCL", ""])
def test_any_view_can_be_put_under_stress(site, view):
    dataset = CaseSet.load(site)
    case = dataset.cases[0].model_copy(update={"view": view})
    condition = Condition(detector=(0, 0), spacing_mm=0.5)
    channels = condition.channels(case, dataset.picture(case.recombined), None)
    assert channels.recombined.pixels.any()
