"""Losses of a target: logits (rows, T, V) and target (T,) give (rows,)."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

Loss = Callable[[Tensor, Tensor], Tensor]


def own_logits(logits: Tensor, target: Tensor) -> Tensor:
    """(rows, T): what each position gives to its own target token."""
    return logits.gather(-1, target.expand(len(logits), -1)[..., None])[..., 0]


def cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
    return -own_logits(logits.log_softmax(dim=-1, dtype=torch.float32), target).mean(dim=-1)


def mellowmax(logits: Tensor, target: Tensor, alpha: float) -> Tensor:
    soft_maximum = (-alpha * own_logits(logits, target).float()).logsumexp(dim=-1)
    return (soft_maximum - math.log(len(target))) / alpha
