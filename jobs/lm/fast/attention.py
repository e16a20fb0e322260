"""Attention for many continuations of one shared sequence, plugged into transformers.

The new tokens of all rows are packed into one sequence, so the model's large products see no
padding. Only here are they spread out into rows. Rows with a copy of the shared keys and values
go through a fused kernel. A long shared sequence is read in place.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

NAME = "workbench_prefix"

KeysValues = dict[int, tuple[Tensor, Tensor]]  # by layer


def sent(values: Tensor, device: torch.device) -> Tensor:
    """To the device, without waiting for the work that it has queued."""
    return values.to(device, non_blocking=values.is_cpu)


def cache_dtype(like: Tensor) -> torch.dtype:
    """Most CPUs are slow at attention in half precision."""
    return torch.float32 if like.is_cpu else like.dtype


class Pack:
    """One forward pass: where each packed token belongs, and what it may attend to.

    Row r sees the first `prefix_lengths[r]` shared tokens, has `held[r]` of its own, and gets
    `counts[r]` more. Each row's buffer begins with a copy of `copied` shared tokens: all, or none.
    """

    def __init__(
        self,
        shared: KeysValues,
        own: KeysValues | None,
        capacity: int,
        prefix_lengths: Sequence[int],
        held: Sequence[int],
        counts: Sequence[int],
        copied: int = 0,
    ) -> None:
        self.shared, self.own, self.copied = shared, own, copied
        self.rows, self.width = len(counts), max(counts)
        self.shared_length = copied or max(prefix_lengths)
        self.own_length = max(map(sum, zip(held, counts, strict=True)))
        self.capacity = max(capacity, self.own_length)
        self.dense = min(counts) == self.width
        self._prefix_lengths, self._held = torch.tensor(prefix_lengths), torch.tensor(held)
        sizes = torch.tensor(counts)
        row = torch.repeat_interleave(sizes)
        column = torch.arange(len(row)) - (sizes.cumsum(0) - sizes)[row]
        slot = self._held[row] + column
        self.positions = self._prefix_lengths[row] + slot
        self._places = {torch.device("cpu"): torch.stack([row, column, copied + slot])}
        self._masks: dict[tuple[torch.device, int | None], Tensor] = {}
        self.merged: tuple[Tensor, Tensor] | None = None

    def merge(self, stands_for: Tensor) -> None:
        """Let rows that begin alike share packed tokens: `stands_for` names one for each token."""
        each = torch.arange(len(stands_for))
        first = each.scatter_reduce(0, stands_for, each, "amin", include_self=False)
        self.merged = stands_for, first[: int(stands_for.max()) + 1]
        self.positions = self.positions[self.merged[1]]

    def fix_shapes(self, device: torch.device) -> list[Tensor]:
        """For a graph of one token a row. Returns the tensors that go up by 1 at each replay."""
        self.own_length = self.capacity
        self._prefix_lengths, self._held, self.positions = (
            sent(each, device) for each in (self._prefix_lengths, self._held, self.positions)
        )
        return [self._held, self.positions, self.places(device)[2]]

    def clear_masks(self) -> None:
        self._masks.clear()

    def places(self, device: torch.device) -> Tensor:
        """(3, tokens): each token's row, column in this pass, and slot in the row's buffer."""
        if device not in self._places:
            self._places[device] = sent(self._places[torch.device("cpu")], device)
        return self._places[device]

    def mask(self, window: int | None, like: Tensor) -> Tensor:
        """To be added to the scores of queries `like` these: (rows, queries or 1, shared + own)."""
        if (like.device, window) not in self._masks:
            prefix_lengths = sent(self._prefix_lengths, like.device)[:, None, None]
            held = sent(self._held, like.device)[:, None, None]
            steps = torch.arange(max(self.shared_length, self.own_length), device=like.device)
            shared, own = steps[: self.shared_length], steps[: self.own_length]
            query = prefix_lengths + held + steps[: self.width, None]
            if self.width > 1:
                query = query.repeat_interleave(like.shape[2] // self.width, dim=1)
            # Shared tokens past a row's prefix are put beyond every query, which hides them.
            key = torch.cat(
                [torch.where(shared < prefix_lengths, shared, 2**31), prefix_lengths + own], dim=-1
            )
            hidden = key > query
            if window:
                hidden |= key <= query - window
            mask = like.new_zeros(hidden.shape).masked_fill_(hidden, torch.finfo(like.dtype).min)
            self._masks[like.device, window] = mask
        return self._masks[like.device, window]

    def store(self, layer: int, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """Add the new tokens' keys and values. Returns all, each (groups, rows, length, size)."""
        own, (row, _, slot) = {} if self.own is None else self.own, self.places(key.device)
        if layer not in own:
            shape = (key.shape[1], self.rows, self.copied + self.capacity, key.shape[3])
            own[layer] = key.new_zeros(shape), value.new_zeros(shape)
            for part in (0, 1) if self.copied else ():
                shared = self.shared[layer][part]
                own[layer][part][:, :, : self.copied] = shared[:, None, : self.copied]
        keys, values = own[layer]
        keys[:, row, slot], values[:, row, slot] = key[0], value[0]
        length = self.copied + self.own_length
        return keys[:, :, :length], values[:, :, :length]


def attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    _mask: None,
    *,
    packs: Sequence[Pack],
    scaling: float | None = None,
    sliding_window: int | None = None,
    softcap: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """query: (1, heads, tokens, size). key, value: (1, groups, tokens, size), pack after pack."""
    sizes, scale = [len(pack.positions) for pack in packs], scaling or query.shape[3] ** -0.5
    split = (each.to(cache_dtype(query)).split(sizes, dim=2) for each in (query, key, value))
    mixed = [
        _attend(pack, module.layer_idx, q, k, v, scale, sliding_window, softcap)
        for pack, q, k, v in zip(packs, *split, strict=True)
    ]
    return (torch.cat(mixed, dim=1) if mixed[1:] else mixed[0]).to(query.dtype), None


def _attend(
    pack: Pack,
    layer: int,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    scale: float,
    window: int | None,
    softcap: float | None,
) -> Tensor:
    if pack.merged:
        stands_for = pack.merged[0].to(query.device)
        query, key, value = (part.index_select(2, stands_for) for part in (query, key, value))
    groups, tokens, size = key.shape[1:]
    per_group, rows, width = query.shape[1] // groups, pack.rows, pack.width
    row, column, _ = pack.places(query.device)
    keys, values = pack.store(layer, key, value)

    # The heads that share keys count as further queries, so no key is repeated.
    packed = query[0].reshape(groups, per_group, tokens, size).transpose(1, 2)
    if not pack.dense:
        spread = packed.new_zeros(groups, rows, width, per_group, size)
        spread[:, row, column] = packed
        packed = spread
    queries = packed.reshape(groups, rows, width * per_group, size)
    mask, in_place = pack.mask(window, queries), pack.shared_length - pack.copied
    # A GPU's fused gradient is not repeatable, and no fused kernel has a cap.
    if in_place or softcap or queries.requires_grad:
        shared = [part[:, :in_place] for part in pack.shared[layer]] if in_place else []
        mixed = _by_scores(queries.float() * scale, keys, values, shared, mask, softcap)
    else:
        mixed = scaled_dot_product_attention(queries, keys, values, mask[None], scale=scale)
    mixed = mixed.unflatten(2, (width, per_group)).permute(1, 2, 0, 3, 4)
    mixed = mixed if pack.dense else mixed[row, column]
    mixed = mixed.reshape(1, tokens, groups * per_group, size)
    return mixed.index_select(1, pack.merged[1].to(mixed.device)) if pack.merged else mixed


def _by_scores(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    shared: Sequence[Tensor],
    mask: Tensor,
    softcap: float | None,
) -> Tensor:
    """Scores are float32, as within SDPA.

    Qwen2's biases put them in the thousands, where half precision can't tell one from the next.
    """
    scores, cut = queries @ keys.float().mT, shared[0].shape[1] if shared else 0
    if shared:
        on_shared = queries.flatten(1, 2) @ shared[0].float().mT
        scores = torch.cat([on_shared.unflatten(1, queries.shape[1:3]), scores], dim=-1)
    if softcap:
        scores = torch.tanh(scores / softcap) * softcap
    weights = scores.add_(mask).softmax(dim=-1).to(values.dtype)
    mixed = weights[..., cut:] @ values
    if shared:
        flat = torch.baddbmm(mixed.flatten(1, 2), weights[..., :cut].flatten(1, 2), shared[1])
        mixed = flat.view_as(mixed)
    return mixed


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
