"""Greedy replies to many prompts at once."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from transformers import GenerationConfig

from jobs.data.conversation import Message
from jobs.errors import WorkbenchError
from jobs.lm.batching import in_batches
from jobs.lm.decoding import decode
from jobs.lm.fast.attention import can_share
from jobs.lm.fast.prefix_cache import Ids, PrefixCache, cache_prefix
from jobs.lm.fast.steppers import PrefixStepper
from jobs.lm.model import LanguageModel


class Completion(NamedTuple):
    text: str
    tokens: int  # generated, the stop token included
    stopped: bool  # by a stop token, and not by the limit


def generate(
    model: LanguageModel, conversations: Sequence[Sequence[Message]], max_new_tokens: int
) -> list[str]:
    """The model's likeliest reply to each conversation, whatever its generation config says."""
    return [completion.text for completion in complete(model, conversations, max_new_tokens)]


@torch.no_grad()
def complete(
    model: LanguageModel, conversations: Sequence[Sequence[Message]], max_new_tokens: int
) -> list[Completion]:
    prompts = [tuple(ids) for ids in model.encode([model.render(c) for c in conversations])]
    distinct = sorted(dict.fromkeys(prompts), key=len)
    if not distinct:
        return []
    for prompt in distinct:
        model.check_fits(len(prompt), max_new_tokens)
    prefix = cache_prefix(model, distinct)
    greedy = _greedy if can_share(model.network.config) else _greedy_unshared
    batches = in_batches(
        distinct,
        lambda prompt: len(prompt) - prefix.reusable(prompt, 1) + max_new_tokens,
        model.cache_budget,
        lambda batch: greedy(model, prefix, batch, max_new_tokens),
    )
    rows = [ids for batch in batches for ids in batch]
    written = [ids[:-1] if ids[-1] in model.stop_ids else ids for ids in rows]
    texts = model.decode_fragments(written, special=False)
    replies = {
        prompt: Completion(text, len(ids), ids[-1] in model.stop_ids)
        for prompt, text, ids in zip(distinct, texts, rows, strict=True)
    }
    return [replies[prompt] for prompt in prompts]


def _greedy(
    model: LanguageModel, prefix: PrefixCache, prompts: Sequence[Ids], limit: int
) -> list[list[int]]:
    def argmax(logits: Tensor, *_: object) -> list[int]:
        best = logits.max(dim=-1)
        tokens = best.indices.masked_fill(~best.values.isfinite(), -1).tolist()
        if -1 in tokens:
            raise WorkbenchError(
                f"{model.name} gave logits that are not finite: try --dtype float32"
            )
        return tokens

    replies: list[list[int]] = [[] for _ in prompts]
    decode(model, PrefixStepper(model, prefix, prompts, limit), replies, limit, argmax)
    return replies


def _greedy_unshared(
    model: LanguageModel, _: PrefixCache, prompts: Sequence[Ids], limit: int
) -> list[list[int]]:
    """transformers' own loop, for architectures with caches of their own kind."""
    width, pad = max(map(len, prompts)), min(model.stop_ids, default=0)
    ids = [[pad] * (width - len(prompt)) + list(prompt) for prompt in prompts]
    mask = [[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts]
    greedy = GenerationConfig(
        do_sample=False,
        num_beams=1,
        repetition_penalty=1.0,
        no_repeat_ngram_size=0,
        max_new_tokens=limit,
        eos_token_id=sorted(model.stop_ids) or None,
        pad_token_id=pad,
    )
    output = model.network.generate(
        torch.tensor(ids, device=model.device),
        attention_mask=torch.tensor(mask, device=model.device),
        generation_config=greedy,
    )
    return [
        row[: next((i + 1 for i, token in enumerate(row) if token in model.stop_ids), limit)]
        for row in output[:, width:].tolist()
    ]
