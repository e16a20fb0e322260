"""Forward passes over sequences that share their beginnings.

A `PrefixCache` holds the keys and values of one sequence. `Continuations` are rows that each begin
with some of it. GCG candidates and batched prompts are both such rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from jobs.lm.batching import in_batches
from jobs.lm.fast.attention import KeysValues, Pack, prefix_attention, sent
from jobs.lm.lockstep import Stage, batched
from jobs.lm.model import LanguageModel
from jobs.lm.plain import Ids, plain_logits

# Rows get copies of a prefix that is at most so many times their own length: on a GPU, on a CPU.
COPIED = 4, 0.25
CHUNK = 512  # tokens of a long sequence in one pass, since attention's memory grows with both


def common_length(first: Ids, second: Ids) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))


@dataclass(frozen=True)
class PrefixCache:
    """The empty cache shares nothing."""

    ids: Ids = ()
    layers: KeysValues = field(default_factory=dict)  # each (groups, len(ids), size)
    own: Any = None  # on the plain path, transformers' cache: of use whole, or not at all
    differentiable: bool = True  # whether a gradient can be taken after it

    def reusable(self, ids: Ids, keep: int) -> int:
        """How many of `ids` need not be fed, when logits are wanted for the last `keep`."""
        length = min(common_length(self.ids, ids), len(ids) - keep)
        return length if self.own is None or length == len(self.ids) else 0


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
        self.copied: int | None = None  # settled by the first pass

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
        pack = self.pack(counts)
        if embeds is None:
            embeds = embed(self.model, [token for row in rows for token in row])
        states = decode_pack(self.model, embeds, pack)
        self.held = [held + count for held, count in zip(self.held, counts, strict=True)]
        if list(keep) == counts:
            return states
        return states[sent(_last_places(counts, keep), states.device)]

    def pack(self, counts: Sequence[int]) -> Pack:
        """The pass that gives each row so many more tokens."""
        if self.copied is None:
            shared, room = max(self.prefix_lengths), max(self.capacity, *counts)
            cheap = len(counts) == 1 or shared <= room * COPIED[self.model.device.type == "cpu"]
            self.copied = shared if cheap else 0
        own, held = self.own if self.capacity else None, self.held
        layers, lengths = self.prefix.layers, self.prefix_lengths
        return Pack(layers, own, self.capacity, lengths, held, counts, self.copied)

    def select(self, rows: Sequence[int]) -> None:
        """Keep these rows only."""
        self.prefix_lengths, self.held = (
            [self.prefix_lengths[r] for r in rows],
            [self.held[r] for r in rows],
        )
        index = sent(torch.tensor(rows), self.model.device)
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

    def one_pass(items: Sequence[tuple[Tensor, Pack]]) -> Sequence[Tensor]:
        inputs, packs = zip(*items, strict=True)
        positions = [sent(each.positions, model.device) for each in packs]
        with prefix_attention(model.config):
            states = model.network.get_decoder()(
                inputs_embeds=(torch.cat(inputs) if inputs[1:] else inputs[0])[None],
                position_ids=(torch.cat(positions) if inputs[1:] else positions[0])[None],
                use_cache=False,
                packs=packs,
            ).last_hidden_state[0]
        return states.split([len(each) for each in inputs]) if inputs[1:] else [states]

    def serve(items: list[tuple[Tensor, Pack]]) -> Sequence[Tensor]:
        if len(items) == 1:  # its caller has made it fit
            return one_pass(items)
        passes = in_batches(items, lambda item: len(item[0]), model.pass_budget, one_pass)
        return [states for each in passes for states in each]

    stage = Stage.FORWARD_WITH_GRADIENT if embeds.requires_grad else Stage.FORWARD
    return batched(stage, id(model), (embeds, pack), serve)


def embed(model: LanguageModel, ids: Ids) -> Tensor:
    return model.network.get_input_embeddings()(sent(torch.tensor(ids), model.device))


def unembed(model: LanguageModel, states: Tensor, rows: Tensor | None = None) -> Tensor:
    """Logits from last hidden states: for all tokens, or for these rows of the output layer."""
    head = model.network.get_output_embeddings()
    logits = head(states) if rows is None else states @ rows.T
    cap = getattr(model.config, "final_logit_softcapping", None)
    return torch.tanh(logits / cap) * cap if cap else logits


def last_logits(
    model: LanguageModel, prefix: PrefixCache, rows: Sequence[Ids], keep: int
) -> Tensor:
    """(rows, keep, vocabulary): the logits at the last `keep` positions of whole sequences."""
    model.expect(max(map(len, rows)))
    if model.tuned:
        prefix_lengths = [prefix.reusable(row, keep) for row in rows]
        tails = [row[cached:] for row, cached in zip(rows, prefix_lengths, strict=True)]
        logits = Continuations(model, prefix, prefix_lengths).feed(tails, [keep] * len(rows))
        return logits.view(len(rows), keep, -1)
    return _plain_logits(model, prefix, rows, keep, None)


def _plain_logits(
    model: LanguageModel, prefix: PrefixCache, rows: Sequence[Ids], keep: int, embeds: Tensor | None
) -> Tensor:
    fed = max(keep, 0 if embeds is None else len(embeds))
    usable = prefix.own is not None and (embeds is None or prefix.differentiable)
    cached = min(prefix.reusable(row, fed) for row in rows) if usable else 0
    tails = [row[cached:] for row in rows]
    return plain_logits(model, tails, keep, embeds, prefix.own if cached else None)


def extend_prefix(
    model: LanguageModel, prefix: PrefixCache, ids: Ids, keep: int, embeds: Tensor | None = None
) -> tuple[Tensor, PrefixCache]:
    """The last `keep` logits of one sequence, and on the tuned path that sequence as a prefix.

    `embeds` stands in for the end of the sequence, and the logits are differentiable in it.
    """
    if not model.tuned:
        return _plain_logits(model, prefix, [ids], keep, embeds)[0], prefix
    given = 0 if embeds is None else len(embeds)
    cached = prefix.reusable(ids, max(keep, given, 1))
    parts = [embed(model, ids[cached : len(ids) - given])] if cached + given < len(ids) else []
    inputs = torch.cat(parts if embeds is None else [*parts, embeds])
    row = Continuations(model, prefix, [cached], capacity=len(ids) - cached)
    done = (len(inputs) - max(keep, given, 1)) // CHUNK * CHUNK
    for start in range(cached, cached + done, CHUNK):
        row.states([ids[start : start + CHUNK]], [0])
    logits = row.feed([ids[cached + done :]], [keep], inputs[done:])
    layers = {
        n: (keys[:, 0].detach(), values[:, 0].detach()) for n, (keys, values) in row.own.items()
    }
    return logits, PrefixCache(ids, layers)


@torch.no_grad()
def cache_prefix(model: LanguageModel, rows: Sequence[Ids]) -> PrefixCache:
    """The beginning that all rows share."""
    length = min(common_length(rows[0], row) for row in rows)
    if not length or not model.tuned:
        return PrefixCache()
    return extend_prefix(model, PrefixCache(), rows[0][:length], keep=0)[1]
