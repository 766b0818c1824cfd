"""Make good use of the device that trains: its precision, and on a CPU its memory."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from cemtrain.engine.cpu_gradients import QuickGradients
from cemtrain.models.network import Network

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
        libc.mallopt(_M_TRIM_THRESHOLD, -1)  # never


@contextmanager
def mixed_precision(device: torch.device) -> Iterator[None]:
    """Compute in bfloat16 where the device has it, and on a CPU by its quicker routes."""
    with ExitStack() as stack:
        if device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False):
            stack.enter_context(torch.autocast("cuda", torch.bfloat16))
        elif device.type == "cpu":
            if torch.cpu._is_avx512_bf16_supported():
                stack.enter_context(torch.autocast("cpu", torch.bfloat16))
            stack.enter_context(QuickGradients())
        yield
