"""Attention for many continuations of one shared sequence, plugged into transformers.

The new tokens of all rows are packed into one sequence, so the model's large products see no
padding. Only here are they spread out into rows. Each row reads the shared keys and values in
place, and nothing is copied per row.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface

NAME = "workbench_prefix"

KeysValues = dict[int, tuple[Tensor, Tensor]]  # by layer


class Pack:
    """One forward pass: where each packed token belongs, and what it may attend to.

    Row r sees the first `prefix_lengths[r]` shared tokens, has `held[r]` of its own, and gets
    `counts[r]` more.
    """

    def __init__(
        self,
        shared: KeysValues,
        own: KeysValues | None,
        capacity: int,
        prefix_lengths: Sequence[int],
        held: Sequence[int],
        counts: Sequence[int],
    ) -> None:
        self.shared, self.own = shared, own
        self.rows, self.width = len(counts), max(counts)
        self.shared_length = max(prefix_lengths)
        self.own_length = max(map(sum, zip(held, counts, strict=True)))
        self.capacity = max(capacity, self.own_length)
        self.dense = min(counts) == self.width
        self._prefix_lengths, self._held = torch.tensor(prefix_lengths), torch.tensor(held)
        sizes = torch.tensor(counts)
        row = torch.repeat_interleave(sizes)
        column = torch.arange(len(row)) - (sizes.cumsum(0) - sizes)[row]
        slot = self._held[row] + column
        self.positions = self._prefix_lengths[row] + slot
        self._places = {torch.device("cpu"): torch.stack([row, column, slot])}
        self._masks: dict[tuple[torch.device, int | None], Tensor] = {}
        self.merged: tuple[Tensor, Tensor] | None = None

    def merge(self, stands_for: Tensor) -> None:
        """Let rows that begin alike share packed tokens: `stands_for` names one for each token."""
        each = torch.arange(len(stands_for))
        first = each.scatter_reduce(0, stands_for, each, "amin", include_self=False)
        self.merged = stands_for, first[: int(stands_for.max()) + 1]
        self.positions = self.positions[self.merged[1]]

    @classmethod
    def movable(cls, rows: int, capacity: int, device: torch.device) -> "Pack":
        """One token a row, wherever `positions` is then set to: shapes that a graph can replay."""
        pack = cls({}, {}, capacity, [0] * rows, [capacity - 1] * rows, [1] * rows)
        pack._prefix_lengths = pack._prefix_lengths.to(device)
        pack.positions = pack._held = pack.places(device)[2].zero_()
        return pack

    def clear_masks(self) -> None:
        self._masks.clear()

    def places(self, device: torch.device) -> Tensor:
        """(3, tokens): each token's row, column in this pass, and slot among the row's own keys."""
        if device not in self._places:
            self._places[device] = self._places[torch.device("cpu")].to(device)
        return self._places[device]

    def mask(self, window: int | None, like: Tensor) -> Tensor:
        """(rows, width, 1, shared + own), to be added to the scores."""
        if (like.device, window) not in self._masks:
            prefix_lengths = self._prefix_lengths[:, None, None].to(like.device)
            held = self._held[:, None, None].to(like.device)
            steps = torch.arange(max(self.shared_length, self.own_length), device=like.device)
            shared, own = steps[: self.shared_length], steps[: self.own_length]
            query = prefix_lengths + held + steps[: self.width, None]
            # Shared tokens past a row's prefix are put beyond every query, which hides them.
            key = torch.cat(
                [torch.where(shared < prefix_lengths, shared, 2**31), prefix_lengths + own], dim=-1
            )
            hidden = key > query
            if window:
                hidden |= key <= query - window
            mask = like.new_zeros(hidden.shape).masked_fill_(hidden, torch.finfo(like.dtype).min)
            self._masks[like.device, window] = mask[:, :, None]
        return self._masks[like.device, window]


def attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    _mask: None,
    *,
    pack: Pack,
    scaling: float | None = None,
    sliding_window: int | None = None,
    softcap: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """query: (1, heads, tokens, size). key, value: (1, groups, tokens, size).

    Keys and scores are float32, as within SDPA. Qwen2's biases put scores in the thousands, where
    half precision can't tell one from the next.
    """
    if pack.merged:
        stands_for = pack.merged[0].to(query.device)
        query, key, value = (part.index_select(2, stands_for) for part in (query, key, value))
    groups, tokens, size = key.shape[1:]
    per_group = query.shape[1] // groups
    rows, width, cut = pack.rows, pack.width, pack.shared_length
    row, column, slot = pack.places(query.device)

    own = {} if pack.own is None else pack.own
    if module.layer_idx not in own:
        shape = (groups, rows, pack.capacity, size)
        own[module.layer_idx] = key.new_zeros(shape, dtype=torch.float32), value.new_zeros(shape)
    keys, values = own[module.layer_idx]
    keys[:, row, slot], values[:, row, slot] = key[0].float(), value[0]
    keys, values = keys[:, :, : pack.own_length], values[:, :, : pack.own_length]

    packed = query[0].reshape(groups, per_group, tokens, size).transpose(1, 2)
    packed = packed.float() * (scaling or size**-0.5)
    if not pack.dense:
        spread = packed.new_zeros(groups, rows, width, per_group, size)
        spread[:, row, column] = packed
        packed = spread
    queries = packed.reshape(groups, rows, width * per_group, size)

    scores = queries @ keys.mT  # (groups, rows, width * per_group, own)
    if cut:
        shared_keys, shared_values = (part[:, :cut] for part in pack.shared[module.layer_idx])
        on_shared = queries.flatten(1, 2) @ shared_keys.mT
        scores = torch.cat([on_shared.view(groups, rows, -1, cut), scores], dim=-1)
    if softcap:
        scores = torch.tanh(scores / softcap) * softcap
    scores = scores.view(groups, rows, width, per_group, -1) + pack.mask(sliding_window, scores)
    weights = scores.softmax(dim=-1).flatten(2, 3).to(values.dtype)

    mixed = (weights[..., cut:] @ values).flatten(1, 2)
    if cut:
        mixed = torch.baddbmm(mixed, weights[..., :cut].flatten(1, 2), shared_values)
    mixed = mixed.view(groups, rows, width, per_group, size).permute(1, 2, 0, 3, 4)
    mixed = mixed if pack.dense else mixed[row, column]
    mixed = mixed.reshape(1, tokens, groups * per_group, size)
    return mixed.index_select(1, pack.merged[1].to(mixed.device)) if pack.merged else mixed, None


AttentionInterface.register(NAME, attend)


@contextmanager
def prefix_attention(config: Any) -> Iterator[None]:
    """Use `attend` inside the block, and give the model its own attention back afterwards."""
    before = config._attn_implementation
    config._attn_implementation = NAME
    try:
        yield
    finally:
        config._attn_implementation = before
