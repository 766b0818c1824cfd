import hashlib
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

from cemnode.analysis.bundle import released_bundle
from cemnode.analysis.manifest import Fusion
from cemnode.analysis.models import Models
from cemnode.config import Config
from cemnode.errors import BundleError
from cemnode.phantom.study import write_study
from cemnode.pipeline.files import ImageFile
from cemnode.pipeline.study import open_pipeline
from tests.support.images import with_pixels

FORMAT_1 = Path(__file__).parents[1] / "support" / "bundle-format-1"


@pytest.fixture
def bundle(tmp_path):
    return shutil.copytree(released_bundle("detector"), tmp_path / "bundle")


def edit(bundle, **changes):
    path = bundle / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def using(bundle):
    return Config(models={"detector": bundle}, limits={"workers": 1})


def analyse_with(bundle, images, folder):
    files = [ImageFile.read(path) for path in write_study(images, folder)]
    with open_pipeline(using(bundle)) as pipeline:
        return pipeline.analyse(files).result


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 4}, "format_version"),
        ({"members": [{"file": "weights-1.onnx", "sha256": "0"}]}, "checksum"),
        ({"members": [{"file": "../weights.onnx", "sha256": "0"}]}, "members"),
        ({"geometry": {"rows": 64, "columns": 64}}, "the weights take"),
        ({"channels": ["LE", "REC"]}, "the weights take"),
        ({"classes": ["a", "b", "c"]}, "must include malignant"),
    ],
)
def test_a_bundle_that_does_not_add_up_is_refused(bundle, changes, message):
    edit(bundle, **changes)
    with pytest.raises(BundleError, match=message):
        Models.read(bundle).prepare()


def test_weights_that_a_worker_cannot_load_stop_the_start(bundle):
    edit(bundle, geometry={"rows": 64, "columns": 64})
    with pytest.raises(BundleError, match="the weights take"), open_pipeline(using(bundle)):
        pass


def test_weights_are_never_unpickled(bundle, tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    weights = pickle.dumps(Payload())
    (bundle / "w.onnx").write_bytes(weights)
    edit(bundle, members=[{"file": "w.onnx", "sha256": hashlib.sha256(weights).hexdigest()}])
    with pytest.raises(BundleError, match="cannot be loaded"):
        Models.read(bundle).prepare()
    assert not (tmp_path / "ran").exists()


def test_format_1_bundles_still_open(tmp_path):
    for name in ("detector", "bpe"):
        folder = shutil.copytree(released_bundle(name), tmp_path / name)
        members = json.loads((folder / "manifest.json").read_text())["members"]
        shutil.copy(FORMAT_1 / f"{name}.json", folder / "manifest.json")
        edit(folder, members=members)
    detector = Models.read(tmp_path / "detector", tmp_path / "bpe").detector.manifest
    assert (detector.format_version, detector.version) == (1, "1.0")
    assert (detector.fusion, detector.low_energy_limit) == (Fusion(), None)


def test_a_bundle_of_the_other_task_is_refused():
    with pytest.raises(BundleError, match="its task is bpe"):
        Models.read(released_bundle("bpe"))


def test_scaled_and_flipped_passes_find_the_same_box(bundle, study, tmp_path):
    plain = analyse_with(bundle, [study[8]], tmp_path).views[0].findings[0]
    edit(bundle, test_time_augmentation=[{"flip": True, "scale": 0.75}], threshold=1)
    finding = analyse_with(bundle, [study[8]], tmp_path).views[0].findings[0]
    assert finding.box == pytest.approx(plain.box, abs=20)
    assert (plain.reported, finding.reported) == (True, False)


def one_box_graph(channel, shape):
    """A detector of one fixed box, whose score is a channel's mean grey out of 255."""
    onnx = pytest.importorskip("onnx")
    return onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["" : 13]>
        mean (float[1, 2, {shape[0]}, {shape[1]}] grey)
        => (float[1, 1, 4] boxes, float[1, 1, 1] scores) {{
            boxes = Constant <value = float[1, 1, 4] {{0.2, 0.2, 0.8, 0.8}}> ()
            index = Constant <value = int64 {{{channel}}}> ()
            white = Constant <value = float {{255}}> ()
            plane = Gather <axis = 1> (grey, index)
            mean = ReduceMean <axes = [1, 2]> (plane)
            scores = Div (mean, white)
        }}
    """).SerializeToString()


def test_an_ensemble_on_le_and_rec_is_served_from_its_manifest(bundle, study, tmp_path):
    members = []
    for channel in (0, 1):
        weights = one_box_graph(channel, (96, 64))
        (bundle / f"{channel}.onnx").write_bytes(weights)
        members.append({"file": f"{channel}.onnx", "sha256": hashlib.sha256(weights).hexdigest()})
    settings = {"channels": ["LE", "REC"], "classes": ["malignant"], "calibration": {}}
    edit(bundle, geometry={"rows": 96, "columns": 64}, low_energy_limit=None, maps=[], **settings)
    edit(bundle, intensity="window_from_baseline")
    low, recombined = study[6], study[8]

    def score(chosen, low):
        edit(bundle, members=chosen)
        return analyse_with(bundle, [low, recombined], tmp_path).views[0].score

    alone = score(members[:1], low), score(members[1:], low)
    assert score(members, low) == pytest.approx(np.mean(alone), abs=1e-5)
    brighter = with_pixels(low, low.pixel_array + 60)
    assert score(members[:1], brighter) > alone[0] + 0.05
    assert score(members[1:], brighter) == alone[1]
    assert "low-energy" in analyse_with(bundle, [recombined], tmp_path).reasons[0]
