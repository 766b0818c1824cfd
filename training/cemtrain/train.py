"""The training loop. It saves as it goes, and the same command resumes it."""

import logging
import time
from collections.abc import Sequence

import numpy as np
import torch

from cemtrain.batch import Batch
from cemtrain.dataset import Dataset
from cemtrain.detector import low_energy
from cemtrain.detector.outline_guided import OutlineGuidedDetector
from cemtrain.errors import DataError
from cemtrain.network import Network
from cemtrain.optimisation import Optimisation, Replayed
from cemtrain.run import Run, build_network
from cemtrain.samples import prepare

log = logging.getLogger(__name__)

SECONDS_BETWEEN_SAVES = 60


def train(
    dataset: Dataset, run: Run, teachers: Sequence[Run] = (), origin: Run | None = None
) -> None:
    """The mean opinion of `teachers` is learned beside the labels; `origin` gives first weights."""
    recipe, state = run.record.recipe, run.checkpoint()
    if state and state["epoch"] == recipe.epochs:
        return
    if state and "latest" not in state:
        raise DataError(f"{run.folder} was begun by another release; train into a new folder")
    torch.manual_seed(recipe.seed)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    untrained = recipe.model_copy(update={"pretrained": False})
    network = build_network(untrained if state or origin else recipe)
    if origin:
        network.load_state_dict(origin.trained_network().state_dict())
    network, *taught_by = (
        _placed(each, device) for each in (network, *(t.trained_network() for t in teachers))
    )

    cases = [c for c in dataset.cases if c.fold != run.record.held_out_fold and recipe.takes(c)]
    weights = np.array(network.sampling_weights(cases), float)
    labelled = int(np.count_nonzero(weights))
    if not (steps := labelled // recipe.batch_size):
        raise DataError(f"only {labelled} images have labels to train on: less than one batch")
    samples = [prepare(dataset, case, recipe) for case in cases]
    everything = Batch.of(samples, device)
    donors = [n for n, s in enumerate(samples) if s.lesions.any() and network.may_paste(s.case)]
    if recipe.augmentation.paste and not donors:
        raise DataError("no training image has an outlined lesion to paste; set paste to 0")
    optimisation = Optimisation(network, recipe, taught_by, recipe.epochs * steps)
    if state:
        optimisation.resume(state)

    drawn = torch.zeros(2, recipe.batch_size, dtype=torch.long, device=device)
    total = torch.zeros((), device=device)

    def one_step() -> None:
        total.add_(optimisation.step(*map(everything.take, drawn)))

    step = Replayed(one_step) if device.type == "cuda" and network.replayable else one_step
    saved = time.monotonic()
    for epoch in range(state["epoch"] + 1 if state else 1, recipe.epochs + 1):
        # Seeding each epoch makes a resumed run equal to an uninterrupted one.
        random = np.random.default_rng([recipe.seed, epoch])
        torch.manual_seed(int(random.integers(2**31)))
        order = _draw(weights, donors or [0], (steps, recipe.batch_size), random).to(device)
        started = time.monotonic()
        total.zero_()
        for number, indices in enumerate(order, (epoch - 1) * steps):
            optimisation.set_progress(number)
            drawn.copy_(indices)
            step()
        loss, seconds = total.item() / steps, time.monotonic() - started
        if not np.isfinite(loss):
            raise DataError(f"training diverged in epoch {epoch}; lower the learning rates")
        if epoch == recipe.epochs and isinstance(optimisation.final, OutlineGuidedDetector):
            low_energy.fit(optimisation.final, dataset, samples)
        if epoch == recipe.epochs or time.monotonic() - saved >= SECONDS_BETWEEN_SAVES:
            run.save_checkpoint({"epoch": epoch, **optimisation.state()})
            saved = time.monotonic()
        log.info(
            f"epoch {epoch}/{recipe.epochs}: loss {loss:.3f}, "
            f"{steps * recipe.batch_size / seconds:.1f} images/s, "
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
