"""Ways to get the next token's logits for many rows, one step after another."""

import logging
import math
from collections.abc import Callable, Sequence
from typing import Protocol

import torch
from torch import Tensor

from jobs.lm.architectures import shareable_length
from jobs.lm.batching import out_of_memory
from jobs.lm.fast.attention import sent
from jobs.lm.fast.prefix_cache import Continuations, PrefixCache, decode_pack, last_logits, unembed
from jobs.lm.lstm import LstmForCausalLM
from jobs.lm.model import LanguageModel
from jobs.lm.plain import Ids, padded

log = logging.getLogger(__name__)

MIN_REPLAYS = 8  # steps, with fewer of which a graph costs more than it saves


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
    return tuned_stepper(model, PrefixCache(), prompts, limit)


def tuned_stepper(
    model: LanguageModel, prefix: PrefixCache, prompts: Sequence[Ids], limit: int
) -> Stepper:
    graphed = limit >= MIN_REPLAYS and can_record(model)
    return (GraphStepper if graphed else PrefixStepper)(model, prefix, prompts, limit)


def can_record(model: LanguageModel) -> bool:
    """Experts, quantised layers and rotary schemes of several lengths ask the host what to do."""
    config = model.config
    return (
        model.device.type == "cuda"
        and {weights.device for weights in model.network.parameters()} == {model.device}
        and not any(hasattr(config, name) for name in ("num_local_experts", "num_experts"))
        and not getattr(model.network, "is_quantized", False)
        and shareable_length(config) == math.inf
    )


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
        self.logits = torch.cat(parts)[sent(torch.tensor(order).argsort()[slots], parts[0].device)]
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


class GraphStepper(PrefixStepper):
    """A GPU would wait on Python between kernels, so one step is recorded and then replayed.

    Its shapes are fixed, so rows that have ended go on unread.
    """

    replay: Callable[[], None] | None = None
    failed = False

    def advance(self, rows: list[int], tokens: list[int]) -> None:
        model = self.continuations.model
        index, given = sent(torch.tensor([rows, tokens]), model.device)
        if self.replay is None and not self.failed:
            self._record(model)
        if self.replay is None:
            super().advance(rows, tokens)
            return
        self.tokens[index] = given
        self.replay()
        torch._foreach_add_(self.counters, 1)
        self.logits = self.all_logits[index]

    def _record(self, model: LanguageModel) -> None:
        self.tokens = torch.zeros(len(self.rows), dtype=torch.long, device=model.device)
        pack = self.continuations.pack([1] * len(self.rows))
        self.counters = pack.fix_shapes(model.device)
        self.pack = pack  # the graph reads its tensors, and doesn't keep them alive

        def step() -> Tensor:
            pack.clear_masks()
            if model.context:  # for a row that has ended there
                pack.positions.clamp_(max=model.context - 1)
            embeds = model.network.get_input_embeddings()(self.tokens)
            return unembed(model, decode_pack(model, embeds, pack))

        step()  # makes whatever is made once. The first replay overwrites what it stores
        try:
            self.replay, self.all_logits = record(step)
        except RuntimeError as error:
            if out_of_memory(error):
                raise
            self.failed = True
            log.warning("%s: decoding could not be recorded as a graph (%s)", model.name, error)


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
