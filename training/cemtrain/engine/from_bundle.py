"""Give a network the weights of a bundle, to fine-tune them.

Export folded each batch normalisation into the convolution before it. Here it is unfolded again,
with the statistics of the new data, and with the scale and shift that leave the outputs as they
were.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from cemnode.analysis.bundle import Bundle
from cemnode.imaging.frame import Picture
from cemtrain.errors import DataError
from cemtrain.models.network import SCORE_TOLERANCE, Network, score_gap

SHORTEST_FILTER = 1e-3  # a shorter one is as good as dead, and is not made longer


@torch.no_grad()
def load_bundle(network: Network, bundle: Bundle, examples: Sequence[Picture]) -> None:
    """Give `network` the bundle's weights. Raises `DataError` if they do not fit.

    `examples` are inputs as the network will meet them.
    """
    stored = {
        tensor.name.removesuffix(".half"): torch.from_numpy(numpy_helper.to_array(tensor).copy())
        for tensor in onnx.load_from_string(bundle.weights[0]).graph.initializer
    }
    for name, parameter in network.state_dict().items():
        if name in stored and stored[name].shape == parameter.shape:
            parameter.copy_(stored[name])

    waiting: list[tuple[Tensor, Tensor]] = []  # the scale and shift owed to the last convolution

    def after_convolution(owed: list[tuple[Tensor, Tensor]], *_: object) -> None:
        waiting[:] = owed

    def before_normalisation(norm: nn.BatchNorm2d, inputs: tuple[Tensor, ...]) -> None:
        if waiting:
            scale, shift = waiting.pop()
            variance, mean = torch.var_mean(inputs[0], (0, 2, 3))
            state = {
                "running_mean": mean,
                "running_var": variance,
                "weight": scale * (variance + norm.eps).sqrt(),
                "bias": scale * mean + shift,
            }
            norm.load_state_dict(state, strict=False)

    hooks = []
    for name, layer in network.named_modules():
        if isinstance(layer, nn.Conv2d):
            shift = stored.get(f"{name}.weight_bias")
            owed = [] if shift is None else [(_normalise_filters(layer), shift)]
            hooks.append(layer.register_forward_hook(partial(after_convolution, owed)))
        elif isinstance(layer, nn.BatchNorm2d):
            hooks.append(layer.register_forward_pre_hook(before_normalisation))
    network.eval()(torch.from_numpy(np.stack(examples)).float())
    for hook in hooks:
        hook.remove()
    if not score_gap(network, bundle.networks[0], examples[:4]) < SCORE_TOLERANCE:
        raise DataError(
            f"the weights in {bundle.folder} do not fit this recipe; start from its run instead"
        )
    network.train()


def _normalise_filters(layer: nn.Conv2d) -> Tensor:
    """Give each filter a length of 1, about as in training. Returns the lengths that they had.

    Folding shrinks many filters tenfold. A usual learning rate would then overwrite them.
    """
    lengths = layer.weight.flatten(1).norm(dim=1)
    lengths = torch.where(lengths < SHORTEST_FILTER, 1, lengths)
    layer.weight /= lengths[:, None, None, None]
    return lengths
