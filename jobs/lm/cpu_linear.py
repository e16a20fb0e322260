"""Quicker linear layers on a CPU, with the same precision.

Float32 products go through oneDNN, which beats torch's default on few tokens and on wide layers.
Half precision without instructions for it is several times slower than float32, so a few rows of
the weights at a time are widened, and only the result is rounded.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor

SMALL = 2**17  # weights, below which a layer is left as it is
PIECE = 2**20  # weights, which stay in the processor's cache while they are wide
FEW_TOKENS = 6  # with fewer, widening costs more than it saves
WEIGHTS_FIRST = range(2, 64)  # tokens, for which W·xᵀ is quicker than x·Wᵀ


def _product(inputs: Tensor, weight: Tensor) -> Tensor:
    """inputs · weightᵀ, of two float32 matrices."""
    # With weights laid out the other way, torch's default is quicker.
    if not (torch.backends.mkldnn.is_available() and len(inputs) and weight.is_contiguous()):
        return inputs @ weight.T
    linear = torch.ops.mkldnn._linear_pointwise.default
    if len(inputs) in WEIGHTS_FIRST:
        return linear(weight, inputs.contiguous(), None, "none", [], "").T.contiguous()
    return linear(inputs, weight, None, "none", [], "")


def _pieces(weight: Tensor) -> tuple[Tensor, ...]:
    return weight.split(max(1, PIECE // weight.shape[1]))


def _linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    flat = inputs.reshape(-1, inputs.shape[-1])
    if weight.dtype == torch.float32:
        outputs = _product(flat, weight)
    elif len(flat) < FEW_TOKENS:
        return torch.nn.functional.linear(inputs, weight, bias)
    else:
        wide = flat.float()
        outputs = torch.cat([_product(wide, piece.float()) for piece in _pieces(weight)], dim=1)
    outputs = outputs if bias is None else outputs.add_(bias)
    return outputs.to(inputs.dtype).view(*inputs.shape[:-1], len(weight))


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(inputs if context.needs_input_grad[1] else None, weight)
        return _linear(inputs, weight, bias).detach()  # as a view, it couldn't be changed in place

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (inputs, weight), wanted = context.saved_tensors, context.needs_input_grad
        flat, found = gradients[0].reshape(-1, len(weight)).float(), list[Any]([None] * 3)
        if wanted[0]:
            pieces = [weight] if weight.dtype == torch.float32 else _pieces(weight)
            parts = zip(flat.split(len(pieces[0]), dim=1), pieces, strict=True)
            first, *others = (part @ piece.float() for part, piece in parts)
            found[0] = sum(others, first).view(*gradients[0].shape[:-1], -1)
        if wanted[1]:
            found[1] = flat.T @ inputs.reshape(len(flat), -1).float()
        if wanted[2]:
            found[2] = flat.sum(dim=0)
        return tuple(each if each is None else each.to(weight.dtype) for each in found)


def _forward(layer: torch.nn.Linear, inputs: Tensor) -> Tensor:
    weight = layer.weight
    if not weight.is_cpu or inputs.dtype != weight.dtype:
        return torch.nn.functional.linear(inputs, weight, layer.bias)
    return (_Linear.apply if torch.is_grad_enabled() else _linear)(inputs, weight, layer.bias)


def speed_up_linear_layers(network: torch.nn.Module) -> None:
    ask, built = torch.ops.mkldnn, torch.backends.mkldnn.is_available()
    slow = {
        torch.float32: built and torch.backends.cpu.get_cpu_capability().startswith("AVX"),
        torch.bfloat16: not (built and ask._is_mkldnn_bf16_supported()),
        torch.float16: not (built and ask._is_mkldnn_fp16_supported()),
    }
    for layer in network.modules():
        if type(layer) is not torch.nn.Linear or layer.weight.numel() < SMALL:
            continue
        if layer.weight.is_cpu and slow.get(layer.weight.dtype):
            vars(layer)["forward"] = partial(_forward, layer)
