"""Half-precision linear layers on a CPU that has no instructions for them.

There torch's own product is several times slower than float32, and its gradient thirty times. So a
few rows of the weights at a time are widened, and only the result is rounded.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor

PIECE = 2**20  # weights, which stay in the processor's cache while they are wide
FEW_TOKENS = 6  # with fewer, widening costs more than it saves


class _WidenedLinear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.pieces = weight.split(max(1, PIECE // weight.shape[1]))
        if inputs.shape[:-1].numel() < FEW_TOKENS:
            return torch.nn.functional.linear(inputs, weight, bias)
        wide = inputs.float()
        outputs = torch.cat([wide @ piece.float().T for piece in context.pieces], dim=-1)
        return (outputs if bias is None else outputs + bias).to(inputs.dtype)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        parts = gradients[0].float().split(len(context.pieces[0]), dim=-1)
        products = (part @ w.float() for part, w in zip(parts, context.pieces, strict=True))
        return sum(products, torch.zeros(())).to(gradients[0].dtype), None, None


def _forward(layer: torch.nn.Linear, inputs: Tensor) -> Tensor:
    if layer.weight.requires_grad or not layer.weight.is_cpu:
        return torch.nn.Linear.forward(layer, inputs)
    return _WidenedLinear.apply(inputs, layer.weight, layer.bias)


def widen_products(network: torch.nn.Module) -> None:
    ask, built = torch.ops.mkldnn, torch.backends.mkldnn.is_available()
    slow = {
        torch.bfloat16: not (built and ask._is_mkldnn_bf16_supported()),
        torch.float16: not (built and ask._is_mkldnn_fp16_supported()),
    }
    for layer in network.modules():
        if type(layer) is torch.nn.Linear and layer.weight.is_cpu and slow.get(layer.weight.dtype):
            vars(layer)["forward"] = partial(_forward, layer)
