"""Losses between predicted logits and the share of readings for each grade, one per image."""

import torch
from torch import Tensor
from torch.nn import functional as F


def consensus(votes: Tensor) -> Tensor:
    """The most common reading, the higher on a tie."""
    return votes.shape[1] - 1 - votes.flip(1).argmax(dim=1)


def cross_entropy(logits: Tensor, votes: Tensor) -> Tensor:
    """Against the consensus alone."""
    return F.cross_entropy(logits, consensus(votes), reduction="none")


def distance_mse(logits: Tensor, votes: Tensor) -> Tensor:
    """Each grade's squared error, times its distance from the consensus."""
    grades = torch.arange(votes.shape[1], device=votes.device)
    distances = (grades - consensus(votes)[:, None]).abs()
    return (distances * (votes - logits.softmax(dim=1)).square()).sum(dim=1)


def kl(logits: Tensor, votes: Tensor) -> Tensor:
    """The divergence from the distribution of the readings."""
    return F.kl_div(logits.log_softmax(dim=1), votes, reduction="none").sum(dim=1)


def earth_mover(logits: Tensor, votes: Tensor) -> Tensor:
    """Squared distance between the cumulative distributions: it grows with each grade missed."""
    return (logits.softmax(dim=1) - votes).cumsum(dim=1).square().sum(dim=1)


TERMS = cross_entropy, distance_mse, kl, earth_mover
