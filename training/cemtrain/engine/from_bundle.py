"""Give a network the weights of a bundle, to fine-tune them.

Export folded each batch normalisation into the convolution before it. They come back with the
statistics of the new data, and with the scale and shift that leave the outputs as they were.
"""

from collections.abc import Sequence

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from cemnode.analysis.bundle import Bundle
from cemnode.imaging.frame import Picture
from cemtrain.errors import DataError
from cemtrain.models.network import SCORE_TOLERANCE, Network, score_gap


@torch.no_grad()
def load_bundle(network: Network, bundle: Bundle, examples: Sequence[Picture]) -> None:
    """Give `network` the bundle's weights. Raises `DataError` if they do not fit.

    `examples` are inputs as the network will meet them.
    """
    unfit = f"the weights in {bundle.folder} do not fit this recipe; start from its run instead"
    stored = {
        tensor.name.removesuffix(".half"): torch.from_numpy(numpy_helper.to_array(tensor).copy())
        for tensor in onnx.load_from_string(bundle.weights[0]).graph.initializer
    }
    for name, parameter in network.named_parameters():
        if name in stored and stored[name].shape == parameter.shape:
            parameter.copy_(stored[name])

    biases: dict[str, Tensor | None] = {}  # of the convolution that ran last
    hooks = []

    def unfold(norm: nn.BatchNorm2d, inputs: tuple[Tensor, ...]) -> None:
        if (bias := biases.pop("last", None)) is not None:
            variance, mean = torch.var_mean(inputs[0], (0, 2, 3))
            state = {"running_mean": mean, "running_var": variance, "bias": mean + bias}
            norm.load_state_dict(state | {"weight": (variance + norm.eps).sqrt()}, strict=False)

    for name, layer in network.named_modules():
        if isinstance(layer, nn.Conv2d):
            folded = {"last": stored.get(f"{name}.weight_bias")}
            hooks.append(
                layer.register_forward_hook(lambda *_, folded=folded: biases.update(folded))
            )
        elif isinstance(layer, nn.BatchNorm2d):
            hooks.append(layer.register_forward_pre_hook(unfold))
    network.eval()(torch.from_numpy(np.stack(examples)).float())
    for hook in hooks:
        hook.remove()
    if not score_gap(network, bundle.networks[0], examples[:4]) < SCORE_TOLERANCE:
        raise DataError(unfit)
    network.train()
