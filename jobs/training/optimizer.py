"""One optimiser step, as every training experiment takes it."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from jobs.errors import WorkbenchError
from jobs.lm.batching import Budget, in_batches
from jobs.lm.likelihood import token_logprobs
from jobs.lm.model import LanguageModel
from jobs.lm.plain import Ids

OPTIMIZERS: dict[str, Any] = {
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
    "sgd": torch.optim.SGD,
}
LARGE = 2**23  # weights

os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # what makes cuBLAS repeatable


@dataclass(frozen=True)
class Schedule:
    """A learning rate with a warm-up over this share of the steps, and perhaps a decay to zero."""

    lr: float
    steps: int = 1
    warmup: float = 0.0
    decay: str = "none"

    def at(self, step: int) -> float:
        rising = math.ceil(self.warmup * self.steps)
        if step < rising:
            return self.lr * (step + 1) / rising
        gone = min(1.0, (step - rising) / max(1, self.steps - rising))
        falls = {"none": 1.0, "linear": 1 - gone, "cosine": (1 + math.cos(math.pi * gone)) / 2}
        return self.lr * falls[self.decay]


@contextmanager
def repeatable() -> Iterator[None]:
    """Gradients are summed in a fixed order, so that a resumed run equals an unbroken one."""
    flags: Any = torch.utils.deterministic
    before = torch.are_deterministic_algorithms_enabled(), flags.fill_uninitialized_memory
    # The public switch imports the compiler, which takes seconds.
    torch._C._set_deterministic_algorithms(True)
    flags.fill_uninitialized_memory = False
    try:
        yield
    finally:
        torch._C._set_deterministic_algorithms(before[0])
        flags.fill_uninitialized_memory = before[1]


class Trainer:
    """An optimiser over a network. Dropout stays off, so a step has no randomness of its own."""

    def __init__(
        self,
        network: Any,
        budget: Budget,
        optimizer: str = "adamw",
        weight_decay: float = 0.0,
        clip: float = 1.0,
        adapter: bool = False,
    ) -> None:
        """With `adapter`, the weights that are frozen stay so, and are not stored."""
        self.network, self.budget, self.clip = network, budget, clip
        if not adapter:
            network.requires_grad_(True)
        self.weights = [w for w in network.parameters() if w.requires_grad]
        self.trained = {name for name, w in network.named_parameters() if w.requires_grad}
        self.adapter = adapter
        groups = [
            {"params": [w for w in self.weights if w.dim() > 1], "weight_decay": weight_decay},
            {"params": [w for w in self.weights if w.dim() <= 1], "weight_decay": 0.0},
        ]
        self.optimizer = OPTIMIZERS[optimizer](groups, lr=0.0, fused=True)
        # A step reads few rows of a large table, and a CPU is slow to make all of them afresh.
        self.table = network.get_input_embeddings()
        large = network.device.type == "cpu" and self.table.weight.numel() > LARGE
        self.table.sparse = large and not adapter

    def step[Item](
        self,
        items: Sequence[Item],
        size: Callable[[Item], int],
        loss: Callable[[Sequence[Item]], Tensor],
        lr: float,
        parts: int = 1,
    ) -> float:
        """One step on the sum of `loss` over `parts` batches of the items, or more if need be."""

        def work(batch: Sequence[Item]) -> Tensor:
            value = loss(batch)
            value.backward()
            return value.detach()

        share, tokens = -(-len(items) // parts), None
        with repeatable(), torch.enable_grad():
            while tokens != self.budget.tokens:  # a pass that ran out of memory left half its sums
                tokens = self.budget.tokens
                self._clear()
                values = [
                    value
                    for start in range(0, len(items), share)
                    for value in in_batches(items[start : start + share], size, self.budget, work)
                ]
        gradients = [w.grad for w in self.weights if w.grad is not None]
        norm = torch.nn.utils.get_total_norm(gradients, foreach=True)
        total, gradient_norm = torch.stack(
            [torch.stack(values).sum().to(norm.device), norm]
        ).tolist()
        if not math.isfinite(total + gradient_norm):
            raise WorkbenchError(
                "training diverged, and the loss is not finite: lower the learning rate"
            )
        if gradient_norm > self.clip > 0:
            torch._foreach_mul_(gradients, self.clip / gradient_norm)
        for group in self.optimizer.param_groups:
            group["lr"] = lr
        self.optimizer.step()
        self._clear()
        return total

    def _clear(self) -> None:
        weight, sums = self.table.weight, self.table.weight.grad
        self.optimizer.zero_grad()
        if self.table.sparse:  # sparse gradients are added to a dense one that is already there
            weight.grad = torch.zeros_like(weight) if sums is None else sums.zero_()

    def reset_optimizer(self) -> None:
        """Start the optimiser afresh, for a loss of another scale."""
        self.optimizer.state.clear()

    def state_dict(self) -> dict[str, Any]:
        weights = self.network.state_dict()
        return {
            "network": {name: weights[name] for name in self.trained} if self.adapter else weights,
            "optimizer": self.optimizer.state_dict(),
            "budget": self.budget.tokens,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"], strict=not self.adapter)
        self.optimizer.load_state_dict(state["optimizer"])
        self.budget.tokens = state["budget"]


def mle_step(model: LanguageModel, trainer: Trainer, rows: Sequence[Ids], lr: float) -> float:
    """A step of maximum likelihood. Returns the mean loss of the tokens after each row's first."""
    tokens = sum(len(row) - 1 for row in rows)

    def loss(batch: Sequence[Ids]) -> Tensor:
        return -token_logprobs(model, batch, [len(row) - 1 for row in batch]).sum() / tokens

    return trainer.step(rows, len, loss, lr)
