"""Logits by a model's own forward pass and its own cache, for any architecture."""

import copy
from collections.abc import Sequence
from contextlib import ExitStack
from inspect import signature
from typing import Any

import torch
from torch import Tensor
from transformers import Cache

from jobs.lm.model import LanguageModel

Ids = Sequence[int]


def padded(rows: Sequence[Ids], device: torch.device) -> Tensor:
    """Padding on the right needs no mask: a causal model never looks at it."""
    width = max(map(len, rows))
    return torch.tensor([[*row, *[0] * (width - len(row))] for row in rows], device=device)


def _takes(model: LanguageModel, argument: str) -> bool:
    return argument in signature(model.network.forward).parameters


def _cache_name(model: LanguageModel) -> str:
    return next((n for n in ("cache", "cache_params") if _takes(model, n)), "past_key_values")


@torch.no_grad()
def own_cache(model: LanguageModel, ids: Ids) -> Any:
    options = {"logits_to_keep": 1} if _takes(model, "logits_to_keep") else {}
    output = model.network(input_ids=padded([ids], model.device), use_cache=True, **options)
    return next(each for each in output.values() if isinstance(each, Cache))


def plain_logits(
    model: LanguageModel,
    rows: Sequence[Ids],
    keep: int,
    embeds: Tensor | None = None,
    cache: Any = None,
) -> Tensor:
    """(rows, keep, vocabulary): at each row's last positions, after what `cache` has read.

    `embeds` replaces a lone row's end.
    """
    network, width = model.network, max(map(len, rows))
    options: dict[str, Any] = {"use_cache": cache is not None}
    if cache is not None:
        options[_cache_name(model)] = cache = copy.deepcopy(cache)
        cache.reorder_cache(torch.zeros(len(rows), dtype=torch.long, device=model.device))
    if _takes(model, "logits_to_keep"):
        options["logits_to_keep"] = width - min(map(len, rows)) + keep
    with ExitStack() as hooks:
        if embeds is not None:  # by a hook, since some models need the ids as well

            def replace_end(_: object, __: object, own: Tensor) -> Tensor:
                return torch.cat([own[:, : width - len(embeds)], embeds[None]], dim=1)

            hooks.enter_context(network.get_input_embeddings().register_forward_hook(replace_end))
        logits = network(input_ids=padded(rows, model.device), **options).logits
    ends = [len(row) - width + logits.shape[1] for row in rows]
    return torch.stack([logits[i, end - keep : end] for i, end in enumerate(ends)])
