"""From a folder of DICOM and a spreadsheet to a model that the node serves."""

import json
import shutil
import stat

import numpy as np
import pytest
import tomli_w
import torch
from pydicom import dcmread

from cemnode.analysis.bundle import released_bundle
from cemnode.analysis.models import Models
from cemnode.api import analyze
from cemnode.evaluation.label_sheets import read_table
from cemnode.phantom.study import write_study
from cemnode.study.header import UNUSUAL_KINDS
from cemtrain.data.dataset import CaseSet
from cemtrain.data.lesions import lesion_boxes
from cemtrain.data.samples import prepare
from cemtrain.engine.from_bundle import load_bundle
from cemtrain.engine.recipe import read_recipe
from cemtrain.evaluate.bundles import detect_as_served
from cemtrain.models.build import build_network
from tests.support.images import changed
from tests.training.commands import RECIPES, cemtrain, small_recipe


def key_of(site):
    return {row["case"]: row for row in read_table(site.with_name("data-key.csv"), ["case"])}


def results(folder):
    return json.loads((folder / "results.json").read_text())


def test_the_data_set_names_nobody_and_its_folds_are_even(site):
    stored = b"".join(path.read_bytes() + path.name.encode() for path in site.rglob("*.*"))
    for secret in (b"Secret", b"007100", b"20250101", b"Phantom", b"1.2.826"):
        assert secret not in stored
    assert stat.S_IMODE(site.with_name("data-key.csv").stat().st_mode) == 0o600
    dataset = CaseSet.load(site)
    assert key_of(site).keys() == {case.name for case in dataset.cases}
    assert [sum(c.pathology == "malignant" for c in dataset.fold(n)) for n in range(3)] == [4] * 3


def test_training_sees_what_the_node_sees_and_boxes_lie_on_their_lesions(site, archive):
    dataset, key = CaseSet.load(site), key_of(site)
    served = {
        v.recombined_uid: v for s in analyze(archive[0], progress=False).studies for v in s.views
    }
    detections = detect_as_served(Models.read().detector, dataset, dataset.cases)
    assert sum(len(each.lesions) for each in detections) == 12
    for each in (each for each in detections if len(each.scores)):
        assert each.scores[0] == pytest.approx(
            served[key[each.case.name]["image_uid"]].score, abs=0.005
        )
    for case in (case for case in dataset.cases if case.outlines):
        picture = dataset.picture(case.recombined)
        ((x0, y0, x1, y1),) = lesion_boxes(case, picture.shape).round().astype(int)
        assert picture[y0:y1, x0:x1].mean() > picture[picture > 0].mean() + 30


def test_four_commands_give_a_model_that_learned_and_is_served(site, archive, tmp_path, capsys):
    assert cemtrain("check", "--data", site, "--out", tmp_path / "check") == 0
    assert (tmp_path / "check" / "contact-sheet.html").read_text().count("<img") == 24
    assert {stat.S_IMODE(p.stat().st_mode) for p in tmp_path.glob("check/*/*.jpg")} == {0o600}
    run, bundle, data = tmp_path / "run", tmp_path / "bundle", ["--data", site]
    recipe = small_recipe(tmp_path, "detection", 40)
    assert cemtrain("train", recipe, *data, "--out", run, "--hold-out", 0) == 0
    epochs = [row.decimal("epoch") for row in read_table(run / "curves.csv", ["epoch", "loss"])]
    assert epochs == list(range(1, 41))
    assert json.loads((run / "versions.jsonl").read_text())["torch"] in torch.__version__

    assert cemtrain("evaluate", *data, "--runs", run, "--out", tmp_path / "own") == 0
    assert results(tmp_path / "own")["detection"]["breast_auroc"]["value"] > 0.9
    capsys.readouterr()
    assert cemtrain("export", run, *data, "--out", bundle, "--name", "ours", "--version", 1) == 0
    card = (bundle / "README.md").read_text()
    assert ("CDD-CESM" in card, "only 4 held-out cancers" in card) == (False, True)
    (tmp_path / "node.toml").write_text("[models]\n" + capsys.readouterr().out.splitlines()[-1])
    cancer = next(case for case in CaseSet.load(site).fold(0) if case.outlines)
    seed = list(archive[1]).index(key_of(site)[cancer.name]["image_uid"])
    (study,) = analyze(archive[0] / f"Secret {seed}", config=tmp_path / "node.toml").studies
    assert (study.models["detection"].name, len(study.views[0].marks) > 0) == ("ours", True)

    versus = ["--detector", bundle, "--against", "released", "--out", tmp_path / "both"]
    assert cemtrain("evaluate", *data, *versus) == 0
    compared = results(tmp_path / "both")
    assert "16 views of patients seen in training were left out" in compared["method"]
    row = {key: each["value"] for key, each in compared["comparison"]["AUFROC(0.3)"].items()}
    assert row["Difference"] == pytest.approx(row["This bundle"] - row["The other"], abs=2e-4)
    assert cemtrain("evaluate", *data, *versus, "--fold", 1) == 2


def test_a_bundle_compared_with_itself_differs_by_exactly_nothing(site, tmp_path):
    assert (
        cemtrain(
            "evaluate",
            "--data",
            site,
            "--bpe",
            "released",
            "--against",
            "released",
            "--out",
            tmp_path,
        )
        == 0
    )
    kappa = results(tmp_path)["comparison"]["Quadratic kappa, non-malignant images"]
    assert kappa["This bundle"]["value"] > 0.3
    assert kappa["Difference"]["value"] == 0


@pytest.mark.parametrize("name", ["detector", "bpe"])
def test_a_released_bundle_becomes_a_network_that_trains_on_from_where_it_was(site, name):
    recipe = read_recipe(RECIPES / f"site-{name}.toml").model_copy(
        update={"pretrained": False, "drop_path": 0}
    )
    dataset, network, models = CaseSet.load(site), build_network(recipe), Models.read()
    examples = [prepare(dataset, case, recipe).pixels for case in dataset.cases[:4]]
    load_bundle(network, models.detector if name == "detector" else models.classifier, examples)
    grey, scores = (
        torch.from_numpy(np.stack(examples)).float(),
        network.output_names.index("scores"),
    )
    with torch.no_grad():
        served, learning = network.eval()(grey)[scores], network.train()(grey)[scores]
    torch.testing.assert_close(learning, served, atol=0.03, rtol=0)
    # With filters as short as export leaves them, the recipe's rates would overwrite them.
    lengths = network.backbone.blocks[5][0].conv_pw.weight.flatten(1).norm(dim=1)
    assert lengths.median().item() == pytest.approx(1)


def test_fine_tuning_keeps_the_credit_and_refuses_to_leak(site, data, tmp_path):
    recipe = tmp_path / "site.toml"
    recipe.write_text('extends = "site-bpe"\nepochs = 1\nloss = { kl = 1 }')
    command = [
        "train",
        recipe,
        "--start-from",
        "released",
        "--hold-out",
        0,
        "--out",
        tmp_path / "run",
    ]
    assert cemtrain(*command, "--data", data) == 2  # the released bundle saw those patients
    assert cemtrain(*command, "--data", site) == 0
    naming = ["--name", "ours", "--version", 1, "--out", tmp_path / "bundle"]
    assert cemtrain("export", tmp_path / "run", "--data", site, *naming) == 0
    card = (tmp_path / "bundle" / "README.md").read_text()
    assert all(
        text in card for text in ("Fine-tuned from cdd-cesm-bpe", "Khaled", "model-labelled")
    )


def test_a_site_that_trains_on_implants_can_serve_them(archive, tmp_path):
    source, truth = archive
    rows = ["image_uid,bpe", *(f"{uid},{grade}" for uid, (grade, _) in truth.items())]
    (tmp_path / "labels.csv").write_text("\n".join(rows[:9]))
    for seed in range(8):
        images = map(dcmread, (source / f"Secret {seed}").iterdir())
        with_implant = [changed(image, BreastImplantPresent="YES") for image in images]
        write_study(with_implant, tmp_path / "dicom" / str(seed))
    data, run, bundle = (tmp_path / name for name in ("data", "run", "bundle"))
    command = ["import", "dicom", tmp_path / "dicom", "--labels", tmp_path / "labels.csv"]
    assert cemtrain(*command, "--out", data) == 2
    assert cemtrain(*command, "--out", data, "--also", "implant") == 0
    recipe = small_recipe(tmp_path, "bpe", 1)
    assert cemtrain("train", recipe, "--data", data, "--out", run, "--hold-out", 0) == 0
    assert (
        cemtrain("export", run, "--data", data, "--out", bundle, "--name", "a", "--version", 1) == 0
    )
    assert set(Models.read(None, bundle).classifier.manifest.cannot_assess) == UNUSUAL_KINDS - {
        "implant"
    }

    def status(**models):
        (tmp_path / "node.toml").write_text(tomli_w.dumps({"models": models}))
        return analyze(tmp_path / "dicom" / "1", config=tmp_path / "node.toml").studies[0].status

    assert status(bpe=str(bundle)) == "skipped"  # the released detector never saw one
    detector = shutil.copytree(released_bundle("detector"), tmp_path / "detector")
    manifest = json.loads((detector / "manifest.json").read_text()) | {"cannot_assess": []}
    (detector / "manifest.json").write_text(json.dumps(manifest))
    assert status(bpe=str(bundle), detector=str(detector)) == "complete"
