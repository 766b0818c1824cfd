"""Make good use of the device that trains: its precision, and on a CPU its memory."""

import ctypes
import platform
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from cemtrain.models.network import Network

MAX_IDLE_BYTES = 2_000_000_000  # of freed memory that is kept at the top of the heap
_M_TRIM_THRESHOLD = -1  # from glibc's malloc.h
_M_MMAP_MAX = -4


def training_device() -> torch.device:
    """The GPU if there is one."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def on_device(network: Network) -> Network:
    """Move the network to the training device, in the layout that convolutions prefer."""
    return network.to(training_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]


def reuse_freed_memory() -> None:
    """Have this process keep freed tensors' memory for the next step.

    By default glibc returns each large block to the kernel, which must then zero it again page by
    page. That takes about as long as the training itself.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, MAX_IDLE_BYTES)


@contextmanager
def mixed_precision(device: torch.device) -> Iterator[None]:
    """Compute in bfloat16 where the device has it."""
    with ExitStack() as stack:
        if device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False):
            stack.enter_context(torch.autocast("cuda", torch.bfloat16))
        elif device.type == "cpu" and torch.cpu._is_avx512_bf16_supported():
            stack.enter_context(torch.autocast("cpu", torch.bfloat16))
            stack.enter_context(_DepthwiseInFloat32())
        yield


class _DepthwiseInFloat32(TorchFunctionMode):
    """On a CPU, gradients of depthwise convolutions are several times slower in bfloat16."""

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        arguments: Sequence[Any] = (),
        options: dict[str, Any] | None = None,
    ) -> Any:
        if function is torch.conv2d:
            features, weight, *rest = arguments
            is_depthwise = weight.shape[1] == 1 and features.shape[1] > 1
            if is_depthwise and weight.requires_grad and torch.is_grad_enabled():
                with torch.autocast("cpu", enabled=False):
                    return function(features.float(), weight, *rest, **options or {}).bfloat16()
        return function(*arguments, **options or {})
