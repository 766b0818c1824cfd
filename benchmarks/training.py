"""Images per second in training, against drawing and augmenting the batches alone.

python -m benchmarks.training
"""

import time
from types import SimpleNamespace

import cv2
import numpy as np
import torch

from cemnode.phantom.anatomy import Lesion, draw_breast
from cemtrain.feed import Feed
from cemtrain.optimisation import Optimisation
from cemtrain.recipe import read_recipe
from cemtrain.replay import replayed
from cemtrain.run import build_network
from cemtrain.samples import Sample
from cemtrain.train import Epochs, on_device
from tests.training.commands import RECIPES

STEPS = 40 if torch.cuda.is_available() else 2


def phantom_samples(shape):
    for lesions, pathology in (([], "normal"), ([Lesion("L")], "malignant")):
        anatomy = draw_breast("CC", 0, lesions, np.random.default_rng(0))
        grey = cv2.resize(anatomy.recombined * anatomy.inside, shape[::-1]).clip(0, 255)
        outlined = np.zeros(shape, np.uint8)
        for box in anatomy.lesion_boxes:
            x0, y0, x1, y1 = np.multiply(box, shape[::-1] * 2).astype(int)
            outlined[y0:y1, x0:x1] = 1
        labels = {"bpe_readings": [0], "bpe_consensus": 0, "biopsied": False, "lesion_type": None}
        case = SimpleNamespace(pathology=pathology, outlines=lesions, **labels)
        yield Sample(case, grey.astype(np.uint8)[None], outlined)


def loader_seconds(feed, step, epoch):
    started = time.monotonic()
    for indices in feed.order(epoch):
        feed.choose(indices)
        step()
    indices.sum().item()  # waits for the device
    return time.monotonic() - started


def measure(name):
    recipe = read_recipe(RECIPES / f"{name}.toml").model_copy(update={"pretrained": False})
    network, images = on_device(build_network(recipe)), STEPS * recipe.batch_size
    feed = Feed(list(phantom_samples(recipe.shape)) * (images // 2), network, recipe)
    load = replayed(lambda: network.augment(*feed.chosen()), network)
    epochs = Epochs(feed, Optimisation(network, recipe, [], 3 * STEPS))
    seconds = [(loader_seconds(feed, load, epoch), epochs.run(epoch)[1]) for epoch in (1, 2, 3)]
    alone, whole = images / np.mean(seconds[1:], axis=0)
    print(
        f"{name}: {whole:.1f} images/s in training, {alone:.0f} from the loader alone", flush=True
    )


if __name__ == "__main__":
    for name in ("detector", "bpe"):
        measure(name)
