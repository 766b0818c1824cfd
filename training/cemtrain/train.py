"""The training loop. It saves as it goes, and the same command resumes it."""

import logging
import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import torch
from tqdm import tqdm

from cemnode.analysis.bundle import Bundle
from cemtrain import parallel
from cemtrain.batch import Batch
from cemtrain.curves import note_versions, write_curves
from cemtrain.dataset import Dataset
from cemtrain.detector import low_energy
from cemtrain.detector.outline_guided import OutlineGuidedDetector
from cemtrain.errors import DataError
from cemtrain.from_bundle import load_bundle
from cemtrain.network import Network
from cemtrain.optimisation import Optimisation, Replayed
from cemtrain.run import Run, build_network
from cemtrain.samples import prepare

log = logging.getLogger(__name__)

SECONDS_BETWEEN_SAVES = 60
EXAMPLES = 24  # that give a bundle its normalisation statistics back


def train(
    dataset: Dataset, run: Run, teachers: Sequence[Run] = (), origin: Run | Bundle | None = None
) -> None:
    """The mean opinion of `teachers` is learned beside the labels; `origin` gives first weights."""
    recipe, state, fold = run.record.recipe, run.checkpoint(), run.record.held_out_fold
    if state and state["epoch"] == recipe.epochs:
        return
    if state and "latest" not in state:
        raise DataError(f"{run.folder} was begun by another release; train into a new folder")
    if recipe.batch_size % parallel.count():
        raise DataError(f"batch_size must be a multiple of the {parallel.count()} processes")
    torch.manual_seed(recipe.seed)
    untrained = recipe.model_copy(update={"pretrained": False})
    with parallel.first_one_first():
        network = build_network(untrained if state or origin else recipe)

    cases = [c for c in dataset.cases if c.fold != fold and recipe.takes(c) and not c.is_refused]
    weights = np.array(network.sampling_weights(cases), float)
    labelled = int(np.count_nonzero(weights))
    if not (steps := labelled // recipe.batch_size):
        raise DataError(f"only {labelled} images have labels to train on: less than one batch")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        prepared = pool.map(partial(prepare, dataset, recipe=recipe), cases)
        samples = list(
            tqdm(prepared, "Loading", len(cases), unit="view", disable=None, leave=False)
        )
    if isinstance(origin, Run):
        network.load_state_dict(origin.trained_network().state_dict())
    elif origin and not state:
        load_bundle(network, origin, [s.pixels for s in samples[:: -(-len(samples) // EXAMPLES)]])

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network, *taught_by = (
        _placed(each, device) for each in (network, *(t.trained_network() for t in teachers))
    )
    everything = Batch.of(samples, device)
    donors = [n for n, s in enumerate(samples) if s.lesions.any() and network.may_paste(s.case)]
    if recipe.augmentation.paste and not donors:
        raise DataError("no training image has an outlined lesion to paste; set paste to 0")
    optimisation = Optimisation(network, recipe, taught_by, recipe.epochs * steps)
    if state:
        optimisation.resume(state)

    drawn = torch.zeros(2, recipe.batch_size // parallel.count(), dtype=torch.long, device=device)
    total = torch.zeros((), device=device)

    def one_step() -> None:
        total.add_(optimisation.step(*map(everything.take, drawn)))

    replays = device.type == "cuda" and network.replayable and parallel.count() == 1
    step, saved = Replayed(one_step) if replays else one_step, time.monotonic()
    first, curve = (state["epoch"] + 1, state.get("curve", [])) if state else (1, [])
    if not parallel.rank():
        note_versions(run.folder, first, parallel.count())
    for epoch in range(first, recipe.epochs + 1):
        # Seeding each epoch makes a resumed run equal to an uninterrupted one.
        random = np.random.default_rng([recipe.seed, epoch])
        torch.manual_seed(int(random.integers(2**31)) + parallel.rank())
        order = _draw(weights, donors or [0], (steps, recipe.batch_size), random).to(device)
        started = time.monotonic()
        total.zero_()
        shown = tqdm(
            order, f"Epoch {epoch}", disable=True if parallel.rank() else None, leave=False
        )
        for number, indices in enumerate(shown, (epoch - 1) * steps):
            optimisation.set_progress(number)
            drawn.copy_(indices[:, parallel.rank() :: parallel.count()])
            step()
        loss, seconds = parallel.averaged(total).item() / steps, time.monotonic() - started
        if not np.isfinite(loss):
            raise DataError(f"training diverged in epoch {epoch}; lower the learning rates")
        if parallel.rank():
            continue
        speed, rate = (
            steps * recipe.batch_size / seconds,
            optimisation.optimizer.param_groups[0]["lr"],
        )
        curve.append([epoch, round(loss, 5), float(f"{float(rate):.3g}"), round(speed, 1)])
        if epoch == recipe.epochs and isinstance(optimisation.final, OutlineGuidedDetector):
            low_energy.fit(optimisation.final, dataset, samples)
        if epoch == recipe.epochs or time.monotonic() - saved >= SECONDS_BETWEEN_SAVES:
            write_curves(run.folder, curve)
            run.save_checkpoint({"epoch": epoch, "curve": curve, **optimisation.state()})
            saved = time.monotonic()
        log.info(
            f"epoch {epoch}/{recipe.epochs}: loss {loss:.3f}, "
            f"{speed:.1f} images/s, "
            f"{(recipe.epochs - epoch) * seconds / 60:.0f} min to go"
        )


def _placed(network: Network, device: torch.device) -> Network:
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def _draw(
    weights: np.ndarray,
    donors: Sequence[int],
    shape: tuple[int, int],
    random: np.random.Generator,
) -> torch.Tensor:
    """For each step, the images to learn from and the donors of lesions."""
    count = shape[0] * shape[1]
    # Evenly spaced draws show each image as often as its weight says, give or take one.
    marks = (np.arange(count) + random.random()) / count * weights.sum()
    images = random.permutation(np.searchsorted(weights.cumsum(), marks))
    return torch.from_numpy(np.stack([images.reshape(shape), random.choice(donors, shape)], axis=1))
