"""What release 0.3.1 itself writes and carries: results, bundles and a run with its checkpoint."""

import json
import shutil
import subprocess
import sys

import pytest

from cemnode.analysis.models import Models
from cemnode.api import analyze
from cemnode.phantom.study import write_study
from cemtrain.data.dataset import CaseSet
from tests.support.previous_release import is_in_history, running_from, unpack_release
from tests.training.commands import cemtrain
from tests.training.test_stored_runs import STORED

pytestmark = pytest.mark.skipif(not is_in_history(), reason="it needs the repository's history")


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return unpack_release(tmp_path_factory.mktemp("release"), "cemnode", "training", "models")


def run_in(release, *words):
    subprocess.run([*running_from(release), sys.executable, "-m", *map(str, words)], check=True)


def test_its_bundles_give_the_scores_that_they_gave_then(release, study, tmp_path):
    images, out, config = tmp_path / "images", tmp_path / "out", tmp_path / "node.toml"
    write_study([study[2], study[8]], images)
    bundles = (f'{name} = "{release / "models" / name}"' for name in ("detector", "bpe"))
    config.write_text("\n".join(["[limits]", "workers = 1", "[models]", *bundles]))
    run_in(release, "cemnode", "analyze", images, "--out", out, "--config", config)
    (path,) = out.glob("*/result.json")
    before = json.loads(path.read_text())

    (now,) = analyze(images, out, config=config, outputs=False).studies
    assert now.model_dump()["models"] == before["models"]
    assert [each.name for each in path.parent.glob("[!.]*")] == ["result.json"]
    assert [len(view.marks) for view in now.views] == [0, 1]
    for view, old in zip(now.views, before["views"], strict=True):
        strongest = old["findings"][0]
        assert view.findings[0].view_score == pytest.approx(strongest["view_score"], abs=0.002)
        assert view.findings[0].box == pytest.approx(strongest["box"], abs=1)
        assert view.bpe.probabilities == pytest.approx(old["bpe"]["probabilities"], abs=0.002)


def test_its_finished_run_is_exported(release, tmp_path):
    shutil.unpack_archive(STORED, tmp_path)
    data, run, bundle = ["--data", tmp_path / "data"], tmp_path / "run", tmp_path / "bundle"
    run_in(release, "cemtrain", "train", tmp_path / "r.toml", *data, "--out", run, "--hold-out", 0)
    assert cemtrain("export", run, *data, "--out", bundle, "--name", "old", "--version", 1) == 0
    models = Models.read(bundle)
    models.prepare()
    assert models.detector.manifest.intensity == "window_from_baseline"


def test_images_keep_the_digests_by_which_its_bundles_know_them(release, study, tmp_path):
    write_study(study, tmp_path / "images")
    labels = tmp_path / "labels.csv"
    labels.write_text(f"patient_id,bpe\n{study[0].PatientID},mild\n")
    words = "import", "dicom", tmp_path / "images", "--labels", labels, "--out"
    run_in(release, "cemtrain", *words, tmp_path / "then")
    assert cemtrain(*words, tmp_path / "now") == 0
    then, now = (
        {case.cutout.digest for case in CaseSet.load(tmp_path / name).cases}
        for name in ("then", "now")
    )
    assert len(now) == 4
    assert now == then
