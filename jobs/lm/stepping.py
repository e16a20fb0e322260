"""Ways to get the next token's logits for many rows, one step after another."""

from collections.abc import Callable, Sequence
from typing import Protocol

import torch
from torch import Tensor

from jobs.lm.attention import Pack, can_share
from jobs.lm.branches import Branches, Ids, Trunk, decode_pack, last_logits, padded, unembed
from jobs.lm.lstm import LstmForCausalLM
from jobs.lm.model import LanguageModel


class Stepper(Protocol):
    logits: Tensor  # (rows that go on, vocabulary)

    def advance(self, rows: list[int], tokens: list[int]) -> None:
        """Give a token to each of these rows, by their place among the prompts. The rest end."""


def stepper_for(model: LanguageModel, prompts: Sequence[Ids], limit: int) -> Stepper:
    """The quickest that is exact for this model. `limit` is the most tokens that a row gets."""
    if isinstance(model.network, LstmForCausalLM):
        return Recurrent(model, prompts)
    if not can_share(model.network.config):
        return Rereading(model, prompts)
    devices = {weights.device for weights in model.network.parameters()}
    # Experts are chosen on the host, which a recording would miss.
    if devices == {model.device} and model.device.type == "cuda" and not _has_experts(model):
        return Replaying(model, prompts, limit)
    return Branching(model, Trunk(), prompts, limit)


def _has_experts(model: LanguageModel) -> bool:
    return hasattr(model.config, "num_local_experts")


class Branching:
    """Reads each distinct prompt once, and spends nothing on padding or on rows that have ended."""

    def __init__(
        self, model: LanguageModel, trunk: Trunk, prompts: Sequence[Ids], limit: int
    ) -> None:
        distinct = {ids: slot for slot, ids in enumerate(dict.fromkeys(map(tuple, prompts)))}
        forks = [trunk.fork(prompt, 1) for prompt in distinct]
        unread = [prompt[fork:] for prompt, fork in zip(distinct, forks, strict=True)]
        longest = max(map(len, unread))
        self.branches = Branches(model, trunk, forks, capacity=longest + limit - 1)
        width, parts, order = max(1, model.pass_budget.tokens // len(unread)), [], []
        for start in range(0, longest, width):
            ends = [start < len(row) <= start + width for row in unread]
            parts.append(self.branches.feed([row[start : start + width] for row in unread], ends))
            order += [slot for slot, end in enumerate(ends) if end]
        slots = [distinct[tuple(prompt)] for prompt in prompts]
        self.logits = torch.cat(parts)[torch.tensor(order).argsort()[slots]]
        if len(distinct) < len(prompts):
            self.branches.select(slots)
        self.rows = list(range(len(prompts)))  # those that `branches` still holds

    def advance(self, rows: list[int], tokens: list[int]) -> None:
        given = dict(zip(rows, tokens, strict=True))
        # A finished row costs a little attention; dropping it costs a copy of the whole cache.
        if len(rows) < 0.7 * len(self.rows):
            self.branches.select([slot for slot, row in enumerate(self.rows) if row in given])
            self.rows = rows
        unread = [[given[row]] if row in given else [] for row in self.rows]
        self.logits = self.branches.feed(unread, [len(row) for row in unread])


class Replaying:
    """A small model leaves a GPU waiting on Python, so one step is recorded and then replayed."""

    def __init__(self, model: LanguageModel, prompts: Sequence[Ids], limit: int) -> None:
        width = max(map(len, prompts))
        # Few shapes, so that few recordings are made.
        size = next(32 * 4**n for n in range(16) if 32 * 4**n >= len(prompts))
        shape = size, -(-(width + limit) // 16) * 16
        if shape not in model.recordings:
            model.recordings[shape] = _Recording(model, *shape)
        self.step: _Recording = model.recordings[shape]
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


class _Recording:
    """One token for each row, as a CUDA graph. It reads the weights in place, as they change."""

    def __init__(self, model: LanguageModel, rows: int, capacity: int) -> None:
        self.tokens = torch.zeros(rows, dtype=torch.long, device=model.device)
        self.pack = Pack.movable(rows, capacity, model.device)

        def step() -> Tensor:
            self.pack.forget_masks()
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


class Recurrent:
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


class Rereading:
    """Reads each row afresh at each step, which is right whatever a model's cache is like."""

    def __init__(self, model: LanguageModel, prompts: Sequence[Ids]) -> None:
        self.model, self.ids = model, [list(prompt) for prompt in prompts]
        self.logits = last_logits(model, Trunk(), self.ids, 1)[:, 0]

    def advance(self, rows: list[int], tokens: list[int]) -> None:
        for row, token in zip(rows, tokens, strict=True):
            self.ids[row].append(token)
        self.logits = last_logits(self.model, Trunk(), [self.ids[row] for row in rows], 1)[:, 0]
