"""A site's data set and a run's record, as 0.3.1 wrote them from phantoms, still work."""

import json
import shutil
from pathlib import Path

from cemtrain.data.dataset import CaseSet
from cemtrain.engine.run import Run
from tests.training.commands import cemtrain

STORED = Path(__file__).parents[1] / "support" / "training-0.3.1.zip"


def test_a_stored_run_goes_on_with_its_own_preprocessing(tmp_path):
    shutil.unpack_archive(STORED, tmp_path)
    data, run = tmp_path / "data", tmp_path / "run"
    run.mkdir()
    (tmp_path / "run.json").rename(run / "run.json")
    assert Run.open(run).record.data_digest == CaseSet.load(data).digest()
    assert (
        cemtrain("train", tmp_path / "r.toml", "--data", data, "--out", run, "--hold-out", 0) == 0
    )
    assert Run.open(run).record.recipe.intensity == "window_from_baseline"
    assert Run.open(run).checkpoint()["epoch"] == 2


def test_the_released_detector_is_scored_on_a_stored_data_set(tmp_path):
    shutil.unpack_archive(STORED, tmp_path)
    options = ["--data", tmp_path / "data", "--detector", "released", "--out", tmp_path / "out"]
    assert cemtrain("evaluate", *options) == 0
    found = json.loads((tmp_path / "out" / "results.json").read_text())["detection"]
    assert (found["images"], found["refused_images"], found["breast_auroc"]["value"]) == (8, 0, 1)
