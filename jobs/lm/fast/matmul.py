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


@contextmanager
def weights_first_matmul(layers: Sequence[torch.nn.Linear], tokens: int) -> Iterator[None]:
    """Compute W·xᵀ in place of x·Wᵀ, which is quicker by a tenth or more at these sizes.

    On one thread it is slower.
    """
    changed = layers if tokens in FEW_TOKENS and torch.get_num_threads() > 1 else ()
    for layer in changed:
        vars(layer)["forward"] = partial(_weights_first, layer)
    try:
        yield
    finally:
        for layer in changed:
            del vars(layer)["forward"]
