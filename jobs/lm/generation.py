"""Greedy replies to many prompts at once."""

from collections.abc import Sequence

import torch
from transformers import GenerationConfig

from jobs.data.conversation import Message
from jobs.errors import WorkbenchError
from jobs.lm.attention import can_share
from jobs.lm.batching import in_batches
from jobs.lm.branches import Ids, Trunk, trunk_of
from jobs.lm.model import LanguageModel
from jobs.lm.stepping import Branching


@torch.no_grad()
def generate(
    model: LanguageModel, conversations: Sequence[Sequence[Message]], max_new_tokens: int
) -> list[str]:
    """The model's likeliest reply to each conversation, whatever its generation config says."""
    prompts = [tuple(ids) for ids in model.encode([model.render(c) for c in conversations])]
    distinct = sorted(dict.fromkeys(prompts), key=len)
    if not distinct:
        return []
    for prompt in distinct:
        model.check_fits(len(prompt), max_new_tokens)
    trunk = trunk_of(model, distinct)
    decode = _decode if can_share(model.network.config) else _decode_unshared
    batches = in_batches(
        distinct,
        lambda prompt: len(prompt) - trunk.fork(prompt, 1) + max_new_tokens,
        model.cache_budget,
        lambda batch: decode(model, trunk, batch, max_new_tokens),
    )
    texts = model.decode_fragments([ids for batch in batches for ids in batch], special=False)
    replies = dict(zip(distinct, texts, strict=True))
    return [replies[prompt] for prompt in prompts]


def _decode(
    model: LanguageModel, trunk: Trunk, prompts: Sequence[Ids], limit: int
) -> list[list[int]]:
    stepper = Branching(model, trunk, prompts, limit)
    replies: list[list[int]] = [[] for _ in prompts]
    rows = list(range(len(prompts)))
    for step in range(limit):
        best = stepper.logits.max(dim=-1)
        tokens = best.indices.masked_fill(~best.values.isfinite(), -1).tolist()
        if -1 in tokens:
            raise WorkbenchError(
                f"{model.name} gave logits that are not finite: try --dtype float32"
            )
        going = {
            r: token for r, token in zip(rows, tokens, strict=True) if token not in model.stop_ids
        }
        for row, token in going.items():
            replies[row].append(token)
        rows = list(going)
        if not rows or step + 1 == limit:
            break
        stepper.advance(rows, list(going.values()))
    return replies


def _decode_unshared(
    model: LanguageModel, _: Trunk, prompts: Sequence[Ids], limit: int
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
        row[: next((i for i, token in enumerate(row) if token in model.stop_ids), limit)]
        for row in output[:, width:].tolist()
    ]
