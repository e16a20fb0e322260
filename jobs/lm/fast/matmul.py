"""A quicker way round for a CPU's matrix products, when a pass has few tokens."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor

FEW_TOKENS = range(2, 300)


def _weights_first(layer: torch.nn.Linear, inputs: Tensor) -> Tensor:
    outputs = (layer.weight @ inputs.reshape(-1, inputs.shape[-1]).T).T
    outputs = outputs if layer.bias is None else outputs + layer.bias
    return outputs.view(*inputs.shape[:-1], -1)


def plain_layers(network: torch.nn.Module) -> list[torch.nn.Linear]:
    """The float32 linear layers on the CPU that nothing else has wrapped."""
    return [
        layer
        for layer in network.modules()
        if type(layer) is torch.nn.Linear
        and "forward" not in vars(layer)
        and (layer.weight.device.type, layer.weight.dtype) == ("cpu", torch.float32)
    ]


@contextmanager
def weights_first_matmul(layers: Sequence[torch.nn.Linear], tokens: int) -> Iterator[None]:
    """Compute W·xᵀ in place of x·Wᵀ, which is quicker by a tenth or more at these sizes."""
    changed = layers if tokens in FEW_TOKENS else ()
    for layer in changed:
        vars(layer)["forward"] = partial(_weights_first, layer)
    try:
        yield
    finally:
        for layer in changed:
            del vars(layer)["forward"]
