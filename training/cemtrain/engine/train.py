"""The training loop. It saves as it goes, and the same command resumes it."""

import logging
import math
import time
from collections.abc import Sequence
from contextlib import closing
from typing import cast

import torch
from timm.utils import ModelEmaV3
from tqdm import tqdm

from cemnode.analysis.bundle import Bundle
from cemtrain.data.dataset import CaseSet
from cemtrain.data.samples import Sample
from cemtrain.engine import distributed
from cemtrain.engine.curves import Curves, note_versions
from cemtrain.engine.from_bundle import load_bundle
from cemtrain.engine.hardware import mixed_precision, on_device, reuse_freed_memory, training_device
from cemtrain.engine.interpolation import interpolate
from cemtrain.engine.optimizer import build_optimizer, rate_factor
from cemtrain.engine.pseudo_labels import with_pseudo_labels
from cemtrain.engine.recipe import Recipe
from cemtrain.engine.run import Run
from cemtrain.engine.sampler import BatchSampler
from cemtrain.engine.training_set import fitted_to_labels, load_samples
from cemtrain.engine.validation import validate
from cemtrain.errors import DataError
from cemtrain.models.build import build_network, tried_network
from cemtrain.models.detector import low_energy
from cemtrain.models.detector.outline_guided import OutlineGuidedDetector
from cemtrain.models.network import Network

SECONDS_BETWEEN_SAVES = 60
MAX_GRADIENT_NORM = 5
NORMALISATION_EXAMPLES = 24  # that give a bundle its normalisation statistics back

log = logging.getLogger(__name__)


def train(
    dataset: CaseSet, run: Run, teachers: Sequence[Run] = (), origin: Run | Bundle | None = None
) -> None:
    """Train `run` from its checkpoint, or else from the weights of `origin` or of ImageNet.

    The mean opinion of `teachers` is learned beside the labels.
    """
    state = run.checkpoint()
    if state and state["epoch"] == run.record.recipe.epochs:
        return
    if state and "latest" not in state:
        raise DataError(f"{run.folder} was begun by another release; train into a new folder")
    reuse_freed_memory()
    device = training_device()
    is_first_process = distributed.rank() == 0

    samples, held_out = load_samples(dataset, run.record.recipe, run.record.held_out_fold)
    recipe = fitted_to_labels(run.record.recipe, [sample.case for sample in samples])
    if origin and recipe.task == "detection" and recipe.loss.breast:
        samples = _completed(samples, recipe, origin)
    network = on_device(_first_network(recipe, samples, origin, is_resumed=bool(state)))
    taught_by = [on_device(teacher.trained_network()) for teacher in teachers]
    sampler = BatchSampler(samples, network, recipe)
    steps = recipe.epochs * sampler.steps
    optimizer = build_optimizer(network, recipe)
    peak_rates = [group["lr"] for group in optimizer.param_groups]
    average = ModelEmaV3(network, 1 - 1 / max(1, recipe.averaging * steps / 2))
    # The averaged weights are the ones that are exported.
    saved_parts = {"network": average.module, "latest": network, "optimizer": optimizer}

    first_epoch = state["epoch"] + 1 if state else 1
    if state:
        for name, part in saved_parts.items():
            part.load_state_dict(state[name])
    if is_first_process:
        note_versions(run.folder, first_epoch, distributed.count())

    def train_epoch(epoch: int) -> float:
        total = torch.zeros((), device=device)
        hidden = None if is_first_process else True
        batches = tqdm(
            sampler.batches(epoch), f"Epoch {epoch}", sampler.steps, disable=hidden, leave=False
        )
        for step, (batch, donors) in enumerate(batches, (epoch - 1) * sampler.steps):
            for group, peak in zip(optimizer.param_groups, peak_rates, strict=True):
                group["lr"] = peak * rate_factor((step + 0.5) / steps)
            batch = network.augment(batch, donors)
            with mixed_precision(device):
                loss = network.loss(batch, taught_by)
            optimizer.zero_grad()
            loss.backward()
            distributed.average_gradients(network)
            torch.nn.utils.clip_grad_norm_(network.parameters(), MAX_GRADIENT_NORM)
            optimizer.step()
            average.update(network)
            total += loss.detach()
        return distributed.averaged(total).item() / sampler.steps

    saved_at = time.monotonic()
    with closing(Curves(run.folder, state.get("curve", []) if state else [])) as curves:
        for epoch in range(first_epoch, recipe.epochs + 1):
            started = time.monotonic()
            if not math.isfinite(loss := train_epoch(epoch)):
                raise DataError(
                    f"training diverged in epoch {epoch}; lower the learning rates, "
                    "and use another --out if this one holds a checkpoint"
                )
            if not is_first_process:
                continue
            speed = sampler.steps * recipe.batch_size / (time.monotonic() - started)
            if epoch == recipe.epochs:
                _finish(average.module, recipe, dataset, samples, origin)
            # Until the end, the average lags far behind what has been learned.
            judged = average.module if epoch == recipe.epochs else network
            figures = {"loss": loss} | validate(judged.eval(), held_out, recipe)
            network.train()
            rate = optimizer.param_groups[0]["lr"]
            curves.add(epoch, figures | {"learning_rate": rate, "images_per_second": speed})
            if epoch == recipe.epochs or time.monotonic() - saved_at >= SECONDS_BETWEEN_SAVES:
                curves.write()
                states = {name: part.state_dict() for name, part in saved_parts.items()}
                run.save_checkpoint({"epoch": epoch, "curve": curves.rows, **states})
                saved_at = time.monotonic()
            measured = ", ".join(f"{name} {value:.3f}" for name, value in figures.items())
            minutes = (recipe.epochs - epoch) * (time.monotonic() - started) / 60
            log.info(
                f"epoch {epoch}/{recipe.epochs}: {measured}, {speed:.1f} images/s, "
                f"{minutes:.0f} min to go"
            )


def _first_network(
    recipe: Recipe, samples: Sequence[Sample], origin: Run | Bundle | None, is_resumed: bool
) -> Network:
    torch.manual_seed(recipe.seed)
    if origin is None and not is_resumed:
        with distributed.first_process_first():
            return tried_network(recipe)
    network = build_network(recipe.model_copy(update={"pretrained": False}))
    if isinstance(origin, Run) and not is_resumed:
        # The recipe may add or drop the descriptors' layer.
        network.load_state_dict(origin.trained_network().state_dict(), strict=False)
    elif isinstance(origin, Bundle) and not is_resumed:
        spread = samples[:: math.ceil(len(samples) / NORMALISATION_EXAMPLES)]
        load_bundle(network, origin, [sample.pixels for sample in spread])
    return network


def _completed(samples: list[Sample], recipe: Recipe, origin: Run | Bundle) -> list[Sample]:
    """With pseudo-labels from the first weights, so that a resumed run gets the same."""
    if all(sample.is_located for sample in samples):
        return samples
    first = on_device(_first_network(recipe, samples, origin, is_resumed=False))
    return with_pseudo_labels(samples, cast(OutlineGuidedDetector, first))


def _finish(
    network: Network,
    recipe: Recipe,
    dataset: CaseSet,
    samples: Sequence[Sample],
    origin: Run | Bundle | None,
) -> None:
    """What is done to the averaged weights after the last step."""
    if recipe.interpolation:
        first = _first_network(recipe, samples, origin, is_resumed=False)
        interpolate(network, first, recipe.interpolation)
    if isinstance(network, OutlineGuidedDetector):
        low_energy.fit(network, dataset, samples, recipe.batch_size)
