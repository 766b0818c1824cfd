import json

import pytest
import timm
import torch
from ultralytics.nn.tasks import DetectionModel

from cemtrain.data.batch import Batch
from cemtrain.data.dataset import CaseSet
from cemtrain.data.samples import prepare
from cemtrain.engine.recipe import read_recipe
from cemtrain.errors import DataError
from cemtrain.evaluate.bundles import of_bundles
from cemtrain.evaluate.detector.roc import auroc
from cemtrain.models.build import build_network
from cemtrain.models.detector.yolov5 import DistanceIouLoss
from tests.training.commands import RECIPES, cemtrain, small_recipe


def paper_recipe(**changes):
    recipe = read_recipe(RECIPES / "jailin-2023" / "yolov5s.toml")
    return recipe.model_copy(
        update={"backbone": "yolov5n", "head": None, "shape": (96, 64), **changes}
    )


def test_diou_worked_by_hand():
    box, target = torch.tensor([[[0.0, 0, 4, 2]]]), torch.tensor([[[0.0, 0, 2, 4]]])
    one, anchor = torch.ones(1, 1, 1), torch.ones(1, 2)
    loss, _ = DistanceIouLoss()(
        torch.zeros(1, 1, 64), box, anchor, target, one, 1, one[0] > 0, None, None
    )
    # IoU is 4/12. The centres' squared distance is 2, and the enclosing diagonal's square 32.
    assert loss.item() == pytest.approx(1 - 4 / 12 + 2 / 32, abs=1e-5)


def test_the_recipe_puts_diou_into_effect(data):
    dataset, losses = CaseSet.load(data), {}
    assert paper_recipe().box_loss == "diou"
    for kind in ("diou", "ciou"):
        torch.manual_seed(0)
        recipe = paper_recipe(box_loss=kind, pretrained=False)
        samples = [prepare(dataset, case, recipe) for case in dataset.cases[:4]]
        losses[kind] = (
            build_network(recipe).loss(Batch.of(samples).take(torch.arange(4)), []).item()
        )
    assert losses["diou"] < losses["ciou"]  # CIoU adds a term for the aspect ratio


def test_pretrained_weights_come_from_disk_or_not_at_all(tmp_path):
    with pytest.raises(DataError, match="file on disk"):
        build_network(paper_recipe(pretrained=True, weights="yolov5nu.pt"))
    source = DetectionModel("yolov5n.yaml", verbose=False)
    torch.save({"model": source}, tmp_path / "coco.pt")
    network = build_network(paper_recipe(pretrained=True, weights=str(tmp_path / "coco.pt")))
    assert torch.equal(network.backbone.model[1].conv.weight, source.model[1].conv.weight)


def test_the_five_members_are_pretrained_flipped_and_differ():
    names = ["yolov5s", "yolov5s-b", "yolov5m", "yolov5m-b", "yolov5l"]
    recipes = [read_recipe(RECIPES / "jailin-2023" / f"{name}.toml") for name in names]
    assert [recipe.batch_size for recipe in recipes] == [12, 12, 8, 8, 6]
    assert len({(recipe.head, recipe.seed) for recipe in recipes}) == 5
    for recipe in recipes:
        assert recipe.pretrained and recipe.augmentation.mirror
        assert recipe.backbone in timm.list_pretrained()
    network = build_network(recipes[0].model_copy(update={"pretrained": False})).eval()
    assert network(torch.zeros(1, 2, 96, 64))[0].shape == (1, 12 * 8 + 6 * 4 + 3 * 2, 4)


def test_an_ensemble_on_le_and_rec_goes_from_recipes_to_the_node(data, tmp_path):
    runs = [tmp_path / "guided", tmp_path / "yolo"]
    text = small_recipe(tmp_path, "detection", 30).read_text() + 'channels = ["LE", "REC"]\n'
    paper = text.replace("test_resnet", "yolov5n") + 'box_loss = "diou"\noptimizer = "sgd"\n'
    for run, recipe in zip(runs, (text, paper), strict=True):
        run.with_suffix(".toml").write_text(recipe)
        assert (
            cemtrain(
                "train", run.with_suffix(".toml"), "--data", data, "--out", run, "--hold-out", 0
            )
            == 0
        )
    options = ["--name", "pair", "--version", 1, "--scales", 1, 0.8]
    assert cemtrain("export", *runs, "--data", data, "--out", tmp_path / "pair", *options) == 0
    manifest = json.loads((tmp_path / "pair" / "manifest.json").read_text())
    assert (len(manifest["members"]), len(manifest["test_time_augmentation"])) == (2, 4)

    evaluation = of_bundles(CaseSet.load(data), 0, {"detector": tmp_path / "pair"})
    assert list(evaluation.members) == ["weights-1.onnx", "weights-2.onnx"]
    assert cemtrain("evaluate", "--data", data, "--runs", *runs, "--out", tmp_path / "out") == 0
    rows = json.loads((tmp_path / "out" / "results.json").read_text())["members"]
    assert list(rows) == ["1: guided", "2: yolo", "ensemble"]
    assert rows["1: guided"]["Breast AUROC"]["value"] == auroc(
        [evaluation.members["weights-1.onnx"]]
    )
    detections = evaluation.detections
    assert auroc([detections]) == manifest["measured"]["out_of_fold"]["breast_auroc"]["value"] == 1
