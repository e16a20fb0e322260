"""python -m benchmarks.launches: what one decoding step would ask of a GPU, counted without one.

The model has the 32 layers and heads of Llama-2-7B at a small width, which changes no count. An
operation is one that makes or changes data, and so launches at least one kernel. A wait is a read
of a tensor's values by the host.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.shapes import SHAPES, new_tokenizer, plain_network
from jobs.lm.fast import steppers
from workbench import LanguageModel, generate

SHAPE = SHAPES["7b"] | {"hidden_size": 64, "intermediate_size": 64}
CHATS = [[{"role": "user", "content": f"Name {'a few ' * n}birds"}] for n in range(4)]
READS = {"tolist", "item", "__bool__", "__int__", "nonzero", "cpu"}


class Operations(TorchDispatchMode):
    def __init__(self, counts: Counter[str]) -> None:
        super().__init__()
        self.counts = counts

    def __torch_dispatch__(self, operation: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.counts["operations"] += not (operation.is_view or "_unsafe_view" in str(operation))
        return operation(*args, **kwargs or {})


class Waits(TorchFunctionMode):
    def __init__(self, counts: Counter[str]) -> None:
        super().__init__()
        self.counts = counts

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.counts["waits"] += getattr(function, "__name__", "") in READS
        return function(*args, **kwargs or {})


def per_step(run: Callable[[int], object], counts: Counter[str]) -> dict[str, float]:
    """The difference between a longer and a shorter reply, so that reading the prompt drops out."""
    totals = []
    for tokens in (10, 10, 20):  # the first makes whatever is made once
        counts.clear()
        with Operations(counts), Waits(counts):
            run(tokens)
        totals.append(counts.copy())
    return {name: (totals[2][name] - totals[1][name]) / 10 for name in totals[2]}


def count(layers: int = 32) -> dict[str, dict[str, float]]:
    counts, tokenizer = Counter[str](), new_tokenizer()
    network = plain_network("", SHAPE | {"num_hidden_layers": layers}, "cpu", "float32")
    inputs = tokenizer.apply_chat_template(
        CHATS,
        add_generation_prompt=True,
        padding=True,
        return_tensors="pt",
        tokenizer_kwargs={"padding_side": "left"},
    )

    def record(step: Callable[[], torch.Tensor]) -> tuple[Callable[[], None], torch.Tensor]:
        """A replay is one launch, whatever it holds."""
        result = step()

        def replay() -> None:
            before = counts["operations"]
            result.data = step()
            counts["in the graph"] += counts["operations"] - before
            counts["operations"] = before + 1

        return replay, result

    def ours(tokens: int) -> None:
        generate(LanguageModel(network, tokenizer), CHATS, tokens)

    found = {"generate": per_step(lambda n: network.generate(**inputs, max_new_tokens=n), counts)}
    with (
        patch.multiple(steppers, record=record, can_record=lambda _: True),
        patch("jobs.lm.fast.prefix_cache.COPIED", (4, 4)),
    ):
        return found | {"ours": per_step(ours, counts)}


if __name__ == "__main__":
    torch.manual_seed(0)
    for name, own in count().items():
        print(name, *(f"{value:,.0f} {what}" for what, value in own.items()), sep="; ")
