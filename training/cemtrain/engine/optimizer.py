"""The optimizer of a recipe, and the course of its learning rates."""

import math

import torch

from cemtrain.engine.recipe import Recipe
from cemtrain.errors import DataError
from cemtrain.models.network import Network

WARM_UP_SHARE = 0.08


def build_optimizer(network: Network, recipe: Recipe) -> torch.optim.Optimizer:
    """Freeze the recipe's `frozen` layers, and give the others their peak rates and decay."""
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
    settings = [
        {"params": parameters, "lr": rate, "weight_decay": decay}
        for (rate, decay), parameters in groups.items()
    ]
    if recipe.optimizer == "sgd":
        return torch.optim.SGD(settings, momentum=0.937, nesterov=True, fused=True)
    return torch.optim.AdamW(settings, fused=True)


def rate_factor(progress: float) -> float:
    """The share of the peak rate when `progress` of the steps are done: a rise, then a cosine."""
    return min(progress / WARM_UP_SHARE, 1) * (1 + math.cos(math.pi * progress)) / 2
