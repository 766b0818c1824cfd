"""Images per second in training, against drawing and augmenting the batches alone.

python -m benchmarks.training
"""

import resource
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import torch

from cemnode.phantom.anatomy import Lesion, draw_breast
from cemtrain.data.dataset import Case, CaseSet
from cemtrain.data.samples import prepare
from cemtrain.engine.hardware import on_device
from cemtrain.engine.recipe import read_recipe
from cemtrain.engine.run import Run
from cemtrain.engine.sampler import BatchSampler
from cemtrain.engine.train import train
from cemtrain.models.build import build_network
from tests.training.commands import RECIPES

STEPS = 40 if torch.cuda.is_available() else 2


def phantom_cases(folder):
    """A normal breast, and one with a cancer."""
    random = np.random.default_rng(0)
    for lesions, pathology in (([], "normal"), ([Lesion("L")], "malignant")):
        anatomy = draw_breast("CC", 0, lesions, random)
        grey = anatomy.recombined + random.normal(0, 5, anatomy.inside.shape)
        cv2.imwrite(
            str(folder / f"{pathology}.png"), (grey * anatomy.inside).clip(0, 255).astype("u1")
        )
        boxes = [np.multiply(box, grey.shape[::-1] * 2) for box in anatomy.lesion_boxes]
        yield Case(
            name=pathology,
            patient=len(lesions),
            side="L",
            view="CC",
            fold=0,
            scanner="phantom",
            pathology=pathology,
            biopsied=False,
            outlines=[[(x0, y0), (x1, y0), (x1, y1), (x0, y1)] for x0, y0, x1, y1 in boxes],
            bpe_readings=[0],
            recombined=f"{pathology}.png",
            low_energy=None,
        )


def loader_speed(dataset, recipe):
    network = on_device(build_network(recipe))
    sampler = BatchSampler([prepare(dataset, c, recipe) for c in dataset.cases], network, recipe)
    started = time.monotonic()
    for batch, donors in sampler.batches(1):
        network.augment(batch, donors).grey.sum().item()  # waits for the device
    return len(dataset.cases) / (time.monotonic() - started)


def measure(name, folder):
    recipe = read_recipe(RECIPES / f"{name}.toml")
    recipe = recipe.model_copy(update={"pretrained": False, "epochs": 3})
    dataset = CaseSet(folder, list(phantom_cases(folder)) * (STEPS * recipe.batch_size // 2))
    run = Run.start(folder / name, recipe, dataset, None)
    train(dataset, run)
    whole = np.mean([speed for *_, speed in run.checkpoint()["curve"][1:]])
    alone = loader_speed(dataset, recipe)
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"{name}: {whole:.1f} images/s in training, {alone:.0f} from the loader alone; "
        f"{gigabytes:.1f} GB at most so far",
        flush=True,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("detector", "bpe"):
            measure(name, Path(scratch))
