"""Training in the several processes that `torchrun` starts. Each takes a share of every batch."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, distributed, nn


@contextmanager
def joined() -> Iterator[None]:
    """Join the other processes of this `torchrun`. A process that runs alone is unaffected."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield
        return
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("nccl" if torch.cuda.is_available() else "gloo")
    try:
        yield
    finally:
        distributed.destroy_process_group()


def rank() -> int:
    """This process's number, from 0."""
    return distributed.get_rank() if distributed.is_initialized() else 0


def count() -> int:
    """How many processes train together."""
    return distributed.get_world_size() if distributed.is_initialized() else 1


@contextmanager
def first_process_first() -> Iterator[None]:
    """Let the first process write or download, so that the others find it done."""
    if rank():
        distributed.barrier()
    yield
    if count() > 1 and not rank():
        distributed.barrier()


def averaged(values: Tensor) -> Tensor:
    """The mean of `values` over all processes."""
    if count() > 1:
        distributed.all_reduce(values)
    return values / count()


def average_gradients(network: nn.Module) -> None:
    """Replace each gradient with its mean over all processes.

    DistributedDataParallel would not do, as a loss here calls more of a network than `forward`.
    """
    if count() > 1:
        learning = [parameter for parameter in network.parameters() if parameter.requires_grad]
        for parameter in (each for each in learning if each.grad is None):
            parameter.grad = torch.zeros_like(parameter)
        gradients = [parameter.grad for parameter in learning if parameter.grad is not None]
        means = averaged(torch.cat([gradient.flatten() for gradient in gradients]))
        for gradient, mean in zip(
            gradients, means.split([g.numel() for g in gradients]), strict=True
        ):
            gradient.copy_(mean.view(gradient.shape))
