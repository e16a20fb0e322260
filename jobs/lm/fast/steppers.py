"""Ways to get the next token's logits for many rows, one step after another."""

from collections.abc import Callable, Sequence
from typing import Protocol

import torch
from torch import Tensor

from jobs.lm.fast.attention import Pack
from jobs.lm.fast.prefix_cache import (
    Continuations,
    Ids,
    PrefixCache,
    decode_pack,
    last_logits,
    padded,
    unembed,
)
from jobs.lm.lstm import LstmForCausalLM
from jobs.lm.model import LanguageModel


class Stepper(Protocol):
    logits: Tensor  # (rows that go on, vocabulary)

    def advance(self, rows: list[int], tokens: list[int]) -> None:
        """Give a token to each of these rows, by their place among the prompts. The rest end."""


def stepper_for(model: LanguageModel, prompts: Sequence[Ids], limit: int) -> Stepper:
    """The quickest that is exact for this model. `limit` is the most tokens that a row gets."""
    if isinstance(model.network, LstmForCausalLM):
        return LstmStepper(model, prompts)
    if not model.tuned:
        return UncachedStepper(model, prompts)
    devices = {weights.device for weights in model.network.parameters()}
    # Experts are chosen on the host, which a recording would miss.
    if devices == {model.device} and model.device.type == "cuda" and not _has_experts(model):
        return GraphStepper(model, prompts, limit)
    return PrefixStepper(model, PrefixCache(), prompts, limit)


def _has_experts(model: LanguageModel) -> bool:
    return hasattr(model.config, "num_local_experts")


class PrefixStepper:
    """Reads each distinct prompt once, and spends nothing on padding or on rows that have ended."""

    def __init__(
        self, model: LanguageModel, prefix: PrefixCache, prompts: Sequence[Ids], limit: int
    ) -> None:
        distinct = {ids: slot for slot, ids in enumerate(dict.fromkeys(map(tuple, prompts)))}
        prefix_lengths = [prefix.reusable(prompt, 1) for prompt in distinct]
        unread = [prompt[cached:] for prompt, cached in zip(distinct, prefix_lengths, strict=True)]
        longest = max(map(len, unread))
        self.continuations = Continuations(
            model, prefix, prefix_lengths, capacity=longest + limit - 1
        )
        width, parts, order = max(1, model.pass_budget.tokens // len(unread)), [], []
        for start in range(0, longest, width):
            ends = [start < len(row) <= start + width for row in unread]
            parts.append(
                self.continuations.feed([row[start : start + width] for row in unread], ends)
            )
            order += [slot for slot, end in enumerate(ends) if end]
        slots = [distinct[tuple(prompt)] for prompt in prompts]
        self.logits = torch.cat(parts)[torch.tensor(order).argsort()[slots]]
        if len(distinct) < len(prompts):
            self.continuations.select(slots)
        self.rows = list(range(len(prompts)))  # those that `continuations` still holds

    def advance(self, rows: list[int], tokens: list[int]) -> None:
        given = dict(zip(rows, tokens, strict=True))
        # A finished row costs a little attention; dropping it costs a copy of the whole cache.
        if len(rows) < 0.7 * len(self.rows):
            self.continuations.select([slot for slot, row in enumerate(self.rows) if row in given])
            self.rows = rows
        unread = [[given[row]] if row in given else [] for row in self.rows]
        self.logits = self.continuations.feed(unread, [len(row) for row in unread])


class GraphStepper:
    """A small model leaves a GPU waiting on Python, so one step is recorded and then replayed."""

    def __init__(self, model: LanguageModel, prompts: Sequence[Ids], limit: int) -> None:
        width = max(map(len, prompts))
        # Few shapes, so that few CUDA graphs are made.
        size = next(32 * 4**n for n in range(16) if 32 * 4**n >= len(prompts))
        shape = size, -(-(width + limit) // 16) * 16
        if shape not in model.cuda_graphs:
            model.cuda_graphs[shape] = _StepGraph(model, *shape)
        self.step: _StepGraph = model.cuda_graphs[shape]
        # The prompts end together. A shorter one reads its first token again until its turn.
        filled = [*prompts, *[prompts[0]] * (size - len(prompts))]
        ids = torch.tensor([[row[0]] * (width - len(row)) + list(row) for row in filled])
        slots = torch.arange(width) - torch.tensor([[width - len(row)] for row in filled])
        for column, slot in zip(*(t.T.to(model.device) for t in (ids, slots.relu())), strict=True):
            self.step.tokens.copy_(column)
            self.step.pack.positions.copy_(slot)
            self.step.replay()
        self.logits = self.step.logits[: len(prompts)]

    def advance(self, rows: list[int], tokens: list[int]) -> None:
        index, given = torch.tensor([rows, tokens], device=self.logits.device)
        self.step.tokens[index] = given
        self.step.pack.positions.add_(1)
        self.step.replay()
        self.logits = self.step.logits[index]


class _StepGraph:
    """One token for each row, as a CUDA graph. It reads the weights in place, as they change."""

    def __init__(self, model: LanguageModel, rows: int, capacity: int) -> None:
        self.tokens = torch.zeros(rows, dtype=torch.long, device=model.device)
        self.pack = Pack.movable(rows, capacity, model.device)

        def step() -> Tensor:
            self.pack.clear_masks()
            embeds = model.network.get_input_embeddings()(self.tokens)
            return unembed(model, decode_pack(model, embeds, self.pack))

        step()  # makes the caches, and whatever else is made once
        self.replay, self.logits = record(step)


def record(step: Callable[[], Tensor]) -> tuple[Callable[[], None], Tensor]:
    """A way to do the step again, and the tensor that it then writes its result to."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = step()
    return graph.replay, result


class LstmStepper:
    def __init__(self, model: LanguageModel, prompts: Sequence[Ids]) -> None:
        self.network = network = model.network
        packed = torch.nn.utils.rnn.pack_padded_sequence(
            network.embed_tokens(padded(prompts, model.device)),
            torch.tensor([len(prompt) for prompt in prompts]),
            batch_first=True,
            enforce_sorted=False,
        )
        self.state = network.lstm(packed)[1]  # hidden and cell, each (layers, rows, width)
        self.logits = network.lm_head(self.state[0][-1])

    def advance(self, rows: list[int], tokens: list[int]) -> None:
        index, given = torch.tensor([rows, tokens], device=self.logits.device)
        embeds = self.network.embed_tokens(given[:, None])
        _, state = self.network.lstm(embeds, tuple(part[:, index] for part in self.state))
        self.state[0][:, index], self.state[1][:, index] = state
        self.logits = self.network.lm_head(state[0][-1])


class UncachedStepper:
    """Reads each row afresh at each step, which is right whatever a model's cache is like."""

    def __init__(self, model: LanguageModel, prompts: Sequence[Ids]) -> None:
        self.model, self.ids = model, [list(prompt) for prompt in prompts]
        self.logits = last_logits(model, PrefixCache(), self.ids, 1)[:, 0]

    def advance(self, rows: list[int], tokens: list[int]) -> None:
        for row, token in zip(rows, tokens, strict=True):
            self.ids[row].append(token)
        self.logits = last_logits(self.model, PrefixCache(), [self.ids[row] for row in rows], 1)[
            :, 0
        ]
