"""The same job on library defaults, one step after another, to compare the node with.

    python -m benchmarks.plain_node PORT PACS_PORT FOLDER

It has the node's networks, preprocessing and layout of outputs, so it gains from their tuning. It
receives and sends as pynetdicom's tutorial does, without syncing or indexing, runs eager torch on
all cores with autograd for Grad-CAM, and wraps the report in highdicom's Comprehensive3DSR.
"""

import sys
from concurrent.futures import Future
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import highdicom as hd
import numpy as np
import torch
from pynetdicom import AE, AllStoragePresentationContexts, evt

from cemnode.analysis import bundle as bundles
from cemnode.analysis.models import Models
from cemnode.pipeline import tasks
from cemnode.pipeline.files import ImageFile
from cemnode.pipeline.study import Pipeline
from cemnode.reports import measurement_report
from cemnode.reports.kinds import DEFAULT_OUTPUTS, SOP_CLASSES
from cemnode.reports.source import stand_in
from cemtrain.from_bundle import load_bundle
from cemtrain.recipe import read_recipe
from cemtrain.run import build_network
from tests.support.images import parsed


class Eager:
    """Stands in for a bundle's ONNX network with the same weights in torch."""

    def __init__(self, bundle):
        recipe = read_recipe(bundle.folder / "recipe-1.toml")
        self.network = build_network(recipe.model_copy(update={"pretrained": False}))
        examples = np.random.default_rng(0).integers(1, 120, (2, 1, *recipe.shape), np.uint8)
        load_bundle(self.network, bundle, list(examples))
        self.network.eval()

    def run(self, grey):
        grey = torch.from_numpy(grey)[None]
        if self.network.recipe.task == "detection":
            with torch.no_grad():
                return [output[0].numpy() for output in self.network(grey)]
        features = self.network.features(grey)
        (logits,) = self.network.linear(features.mean((2, 3)))
        slopes = [torch.autograd.grad(logit, features, retain_graph=True)[0] for logit in logits]
        maps = [(slope.sum((2, 3), keepdim=True) * features).sum(1)[0] for slope in slopes]
        return [logits.softmax(0).detach().numpy(), torch.stack(maps).detach().numpy()]


class InLine(tasks.WorkerState):
    """Stands in for the worker processes."""

    def read(self, path):
        return tasks.read_raster(path)

    def submit(self, task, *arguments):
        (future := Future()).set_result(task(self, *arguments))
        return future


def stock_document(series, root, images):
    """The header of the report from highdicom's class, which copies and searches the tree."""
    evidence = [stand_in(image) for image in images]
    return series.sign(hd.sr.Comprehensive3DSR(evidence, root, **series.instance_arguments(1)))


def main(port, pacs_port, folder):
    """Receive on `port`, and send each association's results to the PACS."""
    models = Models.read()
    paths = []
    for bundle in (models.detector, models.classifier):
        bundle.networks[:] = [Eager(bundle)]
    measurement_report.document = stock_document
    bundles.ThreadPoolExecutor = lambda _: nullcontext(SimpleNamespace(map=map))
    pipeline = Pipeline(models, InLine(0, models), 15)

    def store(event):
        dataset = event.dataset
        dataset.file_meta = event.file_meta
        paths.append(Path(folder, dataset.SOPInstanceUID))
        dataset.save_as(paths[-1], enforce_file_format=True)
        return 0

    def process(_):
        analysis = pipeline.analyse([ImageFile.read(path) for path in paths])
        outputs = pipeline.build(analysis, DEFAULT_OUTPUTS)
        paths.clear()
        sender = AE()
        for kind in DEFAULT_OUTPUTS:
            sender.add_requested_context(SOP_CLASSES[kind])
        association = sender.associate("127.0.0.1", int(pacs_port), ae_title="PACS")
        assert all(association.send_c_store(parsed(output)).Status == 0 for output in outputs)
        print(f"sent {len(outputs)} objects", flush=True)
        association.release()

    receiver = AE()
    receiver.supported_contexts = AllStoragePresentationContexts
    handlers = [(evt.EVT_C_STORE, store), (evt.EVT_RELEASED, process)]
    receiver.start_server(("127.0.0.1", int(port)), evt_handlers=handlers)


if __name__ == "__main__":
    main(*sys.argv[1:])
