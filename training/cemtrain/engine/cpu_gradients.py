"""The same gradients by quicker routes on a CPU. No weight or result depends on the route.

EfficientNet spends most of a step in a few operations for which torch picks a slow CPU kernel.
Each is replaced here by equivalent torch operations that have quick ones.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.grad import conv2d_input, conv2d_weight
from torch.overrides import TorchFunctionMode

WIDEST_QUICK_KERNEL = 3  # oneDNN has no quick depthwise weight gradient for a wider one


class QuickGradients(TorchFunctionMode):
    """Within this context, operations that will need a gradient take the quicker routes."""

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        arguments: Sequence[Any] = (),
        options: dict[str, Any] | None = None,
    ) -> Any:
        route = _ROUTES.get(function, function) if torch.is_grad_enabled() else function
        return route(*arguments, **options or {})


def _convolution(features: Tensor, weight: Tensor, *rest: Any, **options: Any) -> Tensor:
    match rest:
        case [None, tuple(stride), tuple(padding), (1, 1), groups] if 1 < groups == len(weight):
            if weight.shape[1] == 1:
                weight = weight.to(features.dtype)
                return _DepthwiseConvolution.apply(features, weight, stride, padding)
    return torch.conv2d(features, weight, *rest, **options)


def _silu(features: Tensor, inplace: bool = False) -> Tensor:
    """In place, torch would first copy the input, which the gradient needs."""
    return F.silu(features, inplace and not features.requires_grad)


def _mean(features: Tensor, *rest: Any, **options: Any) -> Tensor:
    """The gradient of a mean is written out in another memory layout, and that of a sum is not."""
    if rest == ((2, 3),):
        return features.sum(*rest, **options) / (features.shape[2] * features.shape[3])
    return features.mean(*rest, **options)


_ROUTES: dict[Callable[..., Any], Callable[..., Any]] = {
    torch.conv2d: _convolution,
    F.silu: _silu,
    Tensor.mean: _mean,
}


class _DepthwiseConvolution(torch.autograd.Function):
    """A convolution of each channel with its own filter."""

    @staticmethod
    def forward(
        context: Any, features: Tensor, weight: Tensor, stride: Any, padding: Any
    ) -> Tensor:
        context.save_for_backward(features, weight)
        context.geometry = stride, padding
        return F.conv2d(features, weight, None, stride, padding, groups=len(weight))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        features, weight = context.saved_tensors
        stride, padding = context.geometry
        gradient = gradient.to(features.dtype, memory_format=torch.channels_last)
        to_features = None
        to_weight = None
        if context.needs_input_grad[0]:
            is_slow = stride != (1, 1) and gradient.dtype == torch.bfloat16  # by a factor of ten
            precision = torch.float32 if is_slow else gradient.dtype
            to_features = conv2d_input(
                features.shape,
                weight.to(precision),
                gradient.to(precision),
                stride,
                padding,
                groups=len(weight),
            )
        if context.needs_input_grad[1]:
            to_weight = _weight_gradient(features, gradient, weight.shape, stride, padding)
        return to_features, to_weight, None, None


def _weight_gradient(
    features: Tensor, gradient: Tensor, shape: torch.Size, stride: Any, padding: Any
) -> Tensor:
    channels, _, rows, columns = shape
    if max(rows, columns) <= WIDEST_QUICK_KERNEL:
        return conv2d_weight(features, shape, gradient, stride, padding, groups=channels)
    # An image's share is itself a convolution: of its features, with its gradient as the filter.
    shares = [
        F.conv2d(image, own[:, None], padding=padding, dilation=stride, groups=channels)
        for image, own in zip(features.split(1), gradient, strict=True)
    ]
    return torch.cat(shares).sum(dim=0)[:, None, :rows, :columns]
