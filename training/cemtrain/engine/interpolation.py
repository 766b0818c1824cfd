"""End a fine-tuning part of the way back towards its first weights (known as WiSE-FT)."""

import torch

from cemtrain.models.network import Network

# These are new in a fine-tuning or fitted after it, so their first weights say nothing.
_OWN_LAYERS = ("to_descriptors.", "low_energy.")


@torch.no_grad()
def interpolate(tuned: Network, first: Network, share: float) -> None:
    """Move the weights of `tuned` by `share` of the way to those of `first`."""
    before = first.state_dict()
    for name, weights in tuned.state_dict().items():
        if weights.is_floating_point() and not name.startswith(_OWN_LAYERS):
            weights.lerp_(before[name].to(weights.device), share)
