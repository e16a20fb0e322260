"""Forward passes over sequences that share their beginnings.

A `PrefixCache` holds the keys and values of one sequence. `Continuations` are rows that each begin
with some of it. GCG candidates and batched prompts are both such rows.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from inspect import signature
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from jobs.lm.fast.attention import KeysValues, Pack, prefix_attention
from jobs.lm.fast.matmul import weights_first_matmul
from jobs.lm.model import LanguageModel

Ids = Sequence[int]

CHUNK = 512  # tokens of a long sequence in one pass, since attention's memory grows with both


def common_length(first: Ids, second: Ids) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))


@dataclass(frozen=True)
class PrefixCache:
    """The empty cache shares nothing, and is all that a model which can't share ever gets."""

    ids: Ids = ()
    layers: KeysValues = field(default_factory=dict)  # each (groups, len(ids), size)

    def reusable(self, ids: Ids, keep: int) -> int:
        """How many of `ids` need not be fed, when logits are wanted for the last `keep`."""
        return min(common_length(self.ids, ids), len(ids) - keep)


class Continuations:
    """Rows that begin with so many tokens of `prefix`. With a capacity they can be fed again."""

    def __init__(
        self,
        model: LanguageModel,
        prefix: PrefixCache,
        prefix_lengths: Sequence[int],
        capacity: int = 0,
    ) -> None:
        self.model, self.prefix, self.capacity = model, prefix, capacity
        self.prefix_lengths = list(prefix_lengths)
        self.held = [0] * len(prefix_lengths)
        self.own: KeysValues = {}

    def feed(
        self, rows: Sequence[Ids], keep: Sequence[int], embeds: Tensor | None = None
    ) -> Tensor:
        """Append tokens to each row. Returns (sum(keep), vocabulary): each row's last logits.

        `embeds`, (all tokens, width), stands in for the tokens where a gradient is wanted.
        """
        return unembed(self.model, self.states(rows, keep, embeds))

    def states(
        self, rows: Sequence[Ids], keep: Sequence[int], embeds: Tensor | None = None
    ) -> Tensor:
        """As `feed`, but stops before the output layer."""
        counts = [len(row) for row in rows]
        own = self.own if self.capacity else None
        pack = Pack(self.prefix.layers, own, self.capacity, self.prefix_lengths, self.held, counts)
        if embeds is None:
            embeds = embed(self.model, [token for row in rows for token in row])
        states = decode_pack(self.model, embeds, pack)
        self.held = [held + count for held, count in zip(self.held, counts, strict=True)]
        return states[_last_places(counts, keep)]

    def select(self, rows: Sequence[int]) -> None:
        """Keep these rows only."""
        self.prefix_lengths, self.held = (
            [self.prefix_lengths[r] for r in rows],
            [self.held[r] for r in rows],
        )
        index = torch.tensor(rows, device=self.model.device)
        for layer, (keys, values) in self.own.items():
            index = index.to(keys.device)
            self.own[layer] = keys.index_select(1, index), values.index_select(1, index)


def _last_places(counts: Sequence[int], keep: Sequence[int]) -> Tensor:
    ends = zip(accumulate(counts), keep, strict=True)
    places = [index for end, last in ends for index in range(end - last, end)]
    return torch.tensor(places, dtype=torch.long)


def tree_states(model: LanguageModel, rows: Sequence[Ids], keep: Sequence[int]) -> Tensor:
    """The hidden states of each row's last `keep` tokens. Each distinct beginning is read once."""
    nodes: dict[tuple[int, int], int] = {}  # by the node before, and the token
    path = []
    for row in rows:
        node = -1
        for token in row:
            node = nodes.setdefault((node, token), len(nodes))
            path.append(node)
    counts, stands_for = [len(row) for row in rows], torch.tensor(path)
    pack = Pack({}, None, 0, [0] * len(rows), [0] * len(rows), counts)
    pack.merge(stands_for)
    states = decode_pack(model, embed(model, [token for _, token in nodes]), pack)
    return states.index_select(0, stands_for[_last_places(counts, keep)].to(states.device))


def decode_pack(model: LanguageModel, embeds: Tensor, pack: Pack) -> Tensor:
    """(tokens, width): the last hidden states of a pack's tokens."""
    with prefix_attention(model.config), weights_first_matmul(model.linear_layers, len(embeds)):
        return model.network.get_decoder()(
            inputs_embeds=embeds[None],
            position_ids=pack.positions[None].to(model.device),
            use_cache=False,
            pack=pack,
        ).last_hidden_state[0]


def padded(rows: Sequence[Ids], device: torch.device) -> Tensor:
    """Padding on the right needs no mask: a causal model never looks at it."""
    width = max(map(len, rows))
    return torch.tensor([[*row, *[0] * (width - len(row))] for row in rows], device=device)


def embed(model: LanguageModel, ids: Ids) -> Tensor:
    return model.network.get_input_embeddings()(torch.tensor(ids, device=model.device))


def unembed(model: LanguageModel, states: Tensor, rows: Tensor | None = None) -> Tensor:
    """Logits from last hidden states: for all tokens, or for these rows of the output layer."""
    head = model.network.get_output_embeddings()
    with weights_first_matmul([head] * (head in model.linear_layers), states.shape[:-1].numel()):
        logits = head(states) if rows is None else states @ rows.T
    cap = getattr(model.config, "final_logit_softcapping", None)
    return torch.tanh(logits / cap) * cap if cap else logits


def last_logits(
    model: LanguageModel, prefix: PrefixCache, rows: Sequence[Ids], keep: int
) -> Tensor:
    """(rows, keep, vocabulary): the logits at the last `keep` positions of whole sequences."""
    if model.tuned:
        prefix_lengths = [prefix.reusable(row, keep) for row in rows]
        tails = [row[cached:] for row, cached in zip(rows, prefix_lengths, strict=True)]
        logits = Continuations(model, prefix, prefix_lengths).feed(tails, [keep] * len(rows))
        return logits.view(len(rows), keep, -1)
    return plain_logits(model, rows, keep)


def plain_logits(
    model: LanguageModel, rows: Sequence[Ids], keep: int, embeds: Tensor | None = None
) -> Tensor:
    """As `last_logits`, by the model's own forward pass. `embeds` replaces a lone row's end."""
    network, width = model.network, max(map(len, rows))
    options: dict[str, Any] = {"use_cache": False}
    if "logits_to_keep" in signature(network.forward).parameters:
        options["logits_to_keep"] = width - min(map(len, rows)) + keep
    with ExitStack() as hooks:
        if embeds is not None:  # by a hook, since some models need the ids as well

            def replace_end(_: object, __: object, own: Tensor) -> Tensor:
                return torch.cat([own[:, : width - len(embeds)], embeds[None]], dim=1)

            hooks.enter_context(network.get_input_embeddings().register_forward_hook(replace_end))
        logits = network(input_ids=padded(rows, model.device), **options).logits
    ends = [len(row) - width + logits.shape[1] for row in rows]
    return torch.stack([logits[i, end - keep : end] for i, end in enumerate(ends)])


def extend_prefix(
    model: LanguageModel, prefix: PrefixCache, ids: Ids, keep: int, embeds: Tensor | None = None
) -> tuple[Tensor, PrefixCache]:
    """The last `keep` logits of one sequence, and that sequence as a new prefix.

    `embeds` stands in for the end of the sequence, and the logits are differentiable in it.
    """
    if not model.tuned:
        return plain_logits(model, [ids], keep, embeds)[0], PrefixCache()
    given = 0 if embeds is None else len(embeds)
    cached = prefix.reusable(ids, max(keep, given, 1))
    parts = [embed(model, ids[cached : len(ids) - given])] if cached + given < len(ids) else []
    inputs = torch.cat(parts if embeds is None else [*parts, embeds])
    row = Continuations(model, prefix, [cached], capacity=len(ids) - cached)
    done = (len(inputs) - max(keep, given, 1)) // CHUNK * CHUNK
    for start in range(cached, cached + done, CHUNK):
        row.states([ids[start : start + CHUNK]], [0])
    logits = row.feed([ids[cached + done :]], [keep], inputs[done:])
    layers = {}
    for layer, own in row.own.items():
        keys, values = (part[:, 0].detach() for part in own)
        if cached:
            old_keys, old_values = prefix.layers[layer]
            keys = torch.cat([old_keys[:, :cached], keys], dim=1)
            values = torch.cat([old_values[:, :cached], values], dim=1)
        layers[layer] = keys, values
    return logits, PrefixCache(ids, layers)


@torch.no_grad()
def cache_prefix(model: LanguageModel, rows: Sequence[Ids]) -> PrefixCache:
    """The beginning that all rows share."""
    length = min(common_length(rows[0], row) for row in rows)
    if not length or not model.tuned:
        return PrefixCache()
    return extend_prefix(model, PrefixCache(), rows[0][:length], keep=0)[1]
