"""The training loop. It saves after each epoch, and the same command resumes it."""

import logging
import time

import numpy as np
import torch

from cemtrain.augment import augment
from cemtrain.dataset import Dataset
from cemtrain.errors import DataError
from cemtrain.network import Network
from cemtrain.recipe import Recipe
from cemtrain.run import Run, build_network
from cemtrain.samples import prepare

log = logging.getLogger(__name__)


def train(dataset: Dataset, run: Run) -> None:
    recipe, state = run.record.recipe, run.checkpoint()
    torch.manual_seed(recipe.seed)
    network = build_network(recipe.model_copy(update={"pretrained": False}) if state else recipe)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    cases = [c for c in dataset.cases if c.fold != run.record.held_out_fold]
    cases = [case for case in cases if recipe.takes(case) and network.learns_from(case)]
    steps = len(cases) // recipe.batch_size
    if not steps:
        raise DataError(f"only {len(cases)} images have labels to train on: less than one batch")
    samples = [prepare(dataset, case, recipe) for case in cases]
    weights = network.sampling_weights(cases)
    optimizer = _optimizer(network, recipe)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer,
        [group["lr"] for group in optimizer.param_groups],
        total_steps=recipe.epochs * steps,
        pct_start=0.08,
        cycle_momentum=False,
    )
    if state:
        network.load_state_dict(state["network"])
        optimizer.load_state_dict(state["optimizer"])
        schedule.load_state_dict(state["schedule"])

    for epoch in range(state["epoch"] + 1 if state else 1, recipe.epochs + 1):
        # Seeding each epoch makes a resumed run equal to an uninterrupted one.
        random = np.random.default_rng([recipe.seed, epoch])
        torch.manual_seed(int(random.integers(2**31)))
        chances = np.divide(weights, sum(weights)) if weights else None
        order = random.choice(len(cases), (steps, recipe.batch_size), bool(weights), chances)
        started, total = time.monotonic(), 0.0
        network.train()
        for indices in order:
            loss = network.loss([augment(samples[i], recipe.augmentation, random) for i in indices])
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 5)
            optimizer.step()
            schedule.step()
            total += loss.item()
        parts = {"network": network, "optimizer": optimizer, "schedule": schedule}
        run.save_checkpoint({"epoch": epoch} | {k: p.state_dict() for k, p in parts.items()})  # type: ignore[attr-defined]
        seconds = time.monotonic() - started
        log.info(
            f"epoch {epoch}/{recipe.epochs}: loss {total / steps:.3f}, "
            f"{order.size / seconds:.1f} images/s, "
            f"{(recipe.epochs - epoch) * seconds / 60:.0f} min to go"
        )


def _optimizer(network: Network, recipe: Recipe) -> torch.optim.Optimizer:
    layers = dict(network.backbone.named_children())
    for name in recipe.frozen:
        if name not in layers:
            raise DataError(f"cannot freeze {name}: {recipe.backbone} has {', '.join(layers)}")
        layers[name].requires_grad_(False)
    groups: dict[tuple[float, float], list[torch.nn.Parameter]] = {}
    for name, parameter in network.named_parameters():
        if parameter.requires_grad:
            in_backbone = name.startswith("backbone.")
            rate = recipe.backbone_learning_rate if in_backbone else recipe.learning_rate
            decay = recipe.weight_decay if parameter.ndim > 1 else 0.0
            groups.setdefault((rate, decay), []).append(parameter)
    settings = [
        {"params": p, "lr": rate, "weight_decay": decay} for (rate, decay), p in groups.items()
    ]
    if recipe.optimizer == "sgd":
        return torch.optim.SGD(settings, momentum=0.937, nesterov=True)
    return torch.optim.AdamW(settings, fused=True)
