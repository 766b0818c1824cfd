"""One training step: its optimiser, learning rate and weight average."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from timm.utils import ModelEmaV3

from cemtrain.batch import Batch
from cemtrain.errors import DataError
from cemtrain.network import Network
from cemtrain.parallel import average_gradients
from cemtrain.recipe import Recipe

WARM_UP_SHARE = 0.08


class Optimisation:
    def __init__(
        self, network: Network, recipe: Recipe, teachers: Sequence[Network], steps: int
    ) -> None:
        self.network, self.teachers, self.steps = network, teachers, steps
        self.device = next(network.parameters()).device
        self.optimizer = _optimizer(network, recipe, self.device)
        self.peak_rates = [float(group["lr"]) for group in self.optimizer.param_groups]
        self.average = ModelEmaV3(network, 1 - 1 / max(1, recipe.averaging * steps / 2))

    @property
    def final(self) -> torch.nn.Module:
        """The averaged weights, which are the ones exported."""
        return self.average.module

    @property
    def rate(self) -> float:
        return float(self.optimizer.param_groups[0]["lr"])

    def set_progress(self, step: int) -> None:
        """A linear rise, then a cosine."""
        done = (step + 0.5) / self.steps
        factor = min(done / WARM_UP_SHARE, 1) * (1 + math.cos(math.pi * done)) / 2
        for group, peak in zip(self.optimizer.param_groups, self.peak_rates, strict=True):
            group["lr"].fill_(peak * factor)

    def step(self, batch: Batch, donors: Batch) -> torch.Tensor:
        batch = self.network.augment(batch, donors)
        self.optimizer.zero_grad()
        with torch.autocast(
            self.device.type, torch.bfloat16, _has_bfloat16(self.device), cache_enabled=False
        ):
            loss = self.network.loss(batch, self.teachers)
        loss.backward()
        average_gradients(self.network)
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 5)
        self.optimizer.step()
        self.average.update(self.network)
        return loss.detach()

    def state(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._parts().items()}

    def resume(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
        for group in self.optimizer.param_groups:
            group["lr"] = group["lr"].to(self.device)

    def _parts(self) -> dict[str, Any]:
        return {"network": self.final, "latest": self.network, "optimizer": self.optimizer}


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def _optimizer(network: Network, recipe: Recipe, device: torch.device) -> torch.optim.Optimizer:
    layers = dict(network.backbone.named_modules())
    for name in recipe.frozen:
        if name not in layers:
            known = ", ".join(dict(network.backbone.named_children()))
            raise DataError(f"cannot freeze {name}: {recipe.backbone} has {known}")
        layers[name].requires_grad_(False)
    groups: dict[tuple[float, float], list[torch.nn.Parameter]] = {}
    for name, parameter in network.named_parameters():
        if parameter.requires_grad:
            in_backbone = name.startswith("backbone.")
            rate = recipe.backbone_learning_rate if in_backbone else recipe.learning_rate
            decay = recipe.weight_decay if parameter.ndim > 1 else 0.0
            groups.setdefault((rate, decay), []).append(parameter)
    # As tensors, the rates can change under a recorded step.
    settings = [
        {"params": parameters, "lr": torch.tensor(rate, device=device), "weight_decay": decay}
        for (rate, decay), parameters in groups.items()
    ]
    if recipe.optimizer == "sgd":
        return torch.optim.SGD(settings, momentum=0.937, nesterov=True, fused=True)
    return torch.optim.AdamW(settings, fused=True, capturable=device.type == "cuda")
