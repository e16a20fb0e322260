"""Forward passes over sequences that share their beginnings.

A `Trunk` is a sequence whose keys and values are known. `Branches` are rows that each follow the
trunk for a while and then go their own way. GCG candidates and batched prompts are both such rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate

import torch
from torch import Tensor

from jobs.lm.attention import KeysValues, Pack, branch_attention, can_share
from jobs.lm.model import LanguageModel
from jobs.lm.products import narrow_products

Ids = Sequence[int]

STRETCH = 512  # tokens of a long sequence in one pass, since attention's memory grows with both


def common_length(first: Ids, second: Ids) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))


@dataclass(frozen=True)
class Trunk:
    """The empty trunk shares nothing, and is all that a model which can't share ever gets."""

    ids: Ids = ()
    layers: KeysValues = field(default_factory=dict)  # each (groups, len(ids), size)

    def fork(self, ids: Ids, keep: int) -> int:
        """How many of `ids` need not be fed, when logits are wanted for the last `keep`."""
        return min(common_length(self.ids, ids), len(ids) - keep)


class Branches:
    """Rows that leave `trunk` after `forks` tokens. With a capacity they can be fed repeatedly."""

    def __init__(
        self, model: LanguageModel, trunk: Trunk, forks: Sequence[int], capacity: int = 0
    ) -> None:
        self.model, self.trunk, self.capacity = model, trunk, capacity
        self.forks = list(forks)
        self.held = [0] * len(forks)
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
        pack = Pack(self.trunk.layers, own, self.capacity, self.forks, self.held, counts)
        if embeds is None:
            embeds = embed(self.model, [token for row in rows for token in row])
        states = decode_pack(self.model, embeds, pack)
        self.held = [held + count for held, count in zip(self.held, counts, strict=True)]
        return states[_last_places(counts, keep)]

    def select(self, rows: Sequence[int]) -> None:
        """Keep these rows only."""
        self.forks, self.held = [self.forks[r] for r in rows], [self.held[r] for r in rows]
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
    with branch_attention(model.network), narrow_products(model.linear_layers, len(embeds)):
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
    with narrow_products([head] * (head in model.linear_layers), states.shape[:-1].numel()):
        logits = head(states) if rows is None else states @ rows.T
    cap = getattr(model.config, "final_logit_softcapping", None)
    return torch.tanh(logits / cap) * cap if cap else logits


def last_logits(model: LanguageModel, trunk: Trunk, rows: Sequence[Ids], keep: int) -> Tensor:
    """(rows, keep, vocabulary): the logits at the last `keep` positions of whole sequences."""
    if can_share(model.network.config):
        forks = [trunk.fork(row, keep) for row in rows]
        tails = [row[fork:] for row, fork in zip(rows, forks, strict=True)]
        logits = Branches(model, trunk, forks).feed(tails, [keep] * len(rows))
        return logits.view(len(rows), keep, -1)
    logits = model.network(input_ids=padded(rows, model.device), use_cache=False).logits
    return torch.stack([logits[i, len(row) - keep : len(row)] for i, row in enumerate(rows)])


def follow(
    model: LanguageModel, trunk: Trunk, ids: Ids, keep: int, embeds: Tensor | None = None
) -> tuple[Tensor, Trunk]:
    """The last `keep` logits of one sequence, and that sequence as a new trunk.

    `embeds` stands in for the end of the sequence, and the logits are differentiable in it.
    """
    given = 0 if embeds is None else len(embeds)
    fork = trunk.fork(ids, max(keep, given, 1))
    parts = [embed(model, ids[fork : len(ids) - given])] if fork + given < len(ids) else []
    inputs = torch.cat(parts if embeds is None else [*parts, embeds])
    if not can_share(model.network.config):
        logits = model.network(inputs_embeds=inputs[None], use_cache=False).logits
        return logits[0, len(ids) - keep :], Trunk()
    branch = Branches(model, trunk, [fork], capacity=len(ids) - fork)
    done = (len(inputs) - max(keep, given, 1)) // STRETCH * STRETCH
    for start in range(fork, fork + done, STRETCH):
        branch.states([ids[start : start + STRETCH]], [0])
    logits = branch.feed([ids[fork + done :]], [keep], inputs[done:])
    layers = {}
    for layer, own in branch.own.items():
        keys, values = (part[:, 0].detach() for part in own)
        if fork:
            old_keys, old_values = trunk.layers[layer]
            keys = torch.cat([old_keys[:, :fork], keys], dim=1)
            values = torch.cat([old_values[:, :fork], values], dim=1)
        layers[layer] = keys, values
    return logits, Trunk(ids, layers)


@torch.no_grad()
def trunk_of(model: LanguageModel, rows: Sequence[Ids]) -> Trunk:
    """The beginning that all rows share."""
    length = min(common_length(rows[0], row) for row in rows)
    if not length or not can_share(model.network.config):
        return Trunk()
    return follow(model, Trunk(), rows[0][:length], keep=0)[1]
