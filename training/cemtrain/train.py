"""The training loop. It saves as it goes, and the same command resumes it."""

import logging
import time
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from tqdm import tqdm

from cemnode.analysis.bundle import Bundle
from cemtrain import parallel
from cemtrain.curves import note_versions, write_curves
from cemtrain.dataset import Dataset
from cemtrain.detector import low_energy
from cemtrain.detector.outline_guided import OutlineGuidedDetector
from cemtrain.errors import DataError
from cemtrain.feed import Feed
from cemtrain.from_bundle import load_bundle
from cemtrain.network import Network
from cemtrain.optimisation import Optimisation
from cemtrain.progress import for_each
from cemtrain.replay import replayed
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
    samples = for_each(cases, partial(prepare, dataset, recipe=recipe), "Loading")
    if isinstance(origin, Run):
        network.load_state_dict(origin.trained_network().state_dict())
    elif origin and samples and not state:
        load_bundle(network, origin, [s.pixels for s in samples[:: -(-len(samples) // EXAMPLES)]])

    feed = Feed(samples, on_device(network), recipe)
    taught_by = [on_device(teacher.trained_network()) for teacher in teachers]
    optimisation = Optimisation(network, recipe, taught_by, recipe.epochs * feed.steps)
    if state:
        optimisation.resume(state)
    first, curve = (state["epoch"] + 1, state.get("curve", [])) if state else (1, [])
    if not parallel.rank():
        note_versions(run.folder, first, parallel.count())
    epochs, saved = Epochs(feed, optimisation), time.monotonic()
    for epoch in range(first, recipe.epochs + 1):
        loss, seconds = epochs.run(epoch)
        if parallel.rank():
            continue
        speed, is_last = feed.steps * recipe.batch_size / seconds, epoch == recipe.epochs
        curve.append([epoch, round(loss, 5), float(f"{optimisation.rate:.3g}"), round(speed, 1)])
        if is_last and isinstance(optimisation.final, OutlineGuidedDetector):
            low_energy.fit(optimisation.final, dataset, samples)
        if is_last or time.monotonic() - saved >= SECONDS_BETWEEN_SAVES:
            write_curves(run.folder, curve)
            run.save_checkpoint({"epoch": epoch, "curve": curve, **optimisation.state()})
            saved = time.monotonic()
        log.info(
            f"epoch {epoch}/{recipe.epochs}: loss {loss:.3f}, {speed:.1f} images/s, "
            f"{(recipe.epochs - epoch) * seconds / 60:.0f} min to go"
        )


def on_device(network: Network) -> Network:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


class Epochs:
    def __init__(self, feed: Feed, optimisation: Optimisation) -> None:
        self._feed, self._optimisation = feed, optimisation
        self._total = total = torch.zeros((), device=optimisation.device)
        self._step = replayed(
            lambda: total.add_(optimisation.step(*feed.chosen())), optimisation.network
        )

    def run(self, epoch: int) -> tuple[float, float]:
        """Its mean loss, and the seconds that it took."""
        feed, started = self._feed, time.monotonic()
        self._total.zero_()
        hidden = True if parallel.rank() else None
        order = tqdm(feed.order(epoch), f"Epoch {epoch}", disable=hidden, leave=False)
        for number, indices in enumerate(order, (epoch - 1) * feed.steps):
            self._optimisation.set_progress(number)
            feed.choose(indices)
            self._step()
        loss = parallel.averaged(self._total).item() / feed.steps
        if not np.isfinite(loss):
            raise DataError(f"training diverged in epoch {epoch}; lower the learning rates")
        return loss, time.monotonic() - started
