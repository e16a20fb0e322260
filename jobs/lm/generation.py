"""Replies to many prompts at once, each with its reasoning apart from its answer."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from random import Random

import torch
from torch import Tensor

from jobs.data.conversation import Message
from jobs.lm.batching import in_batches
from jobs.lm.completion import Completion
from jobs.lm.config import Decoding
from jobs.lm.decoding import decode, decode_plain
from jobs.lm.fast.attention import sent
from jobs.lm.fast.prefix_cache import PrefixCache, cache_prefix
from jobs.lm.fast.steppers import tuned_stepper
from jobs.lm.forward_check import check_forward
from jobs.lm.model import LanguageModel
from jobs.lm.sampling import sample_top_p

MIN_ROUND = 128  # tokens, for replies that go on reasoning


def generate(
    model: LanguageModel, conversations: Sequence[Sequence[Message]], max_new_tokens: int
) -> list[str]:
    """The model's likeliest answer to each conversation, whatever its generation config says."""
    return [each.answer for each in complete(model, conversations, Decoding(max_new_tokens))]


@torch.no_grad()
def complete(
    model: LanguageModel,
    conversations: Sequence[Sequence[Message]],
    decoding: Decoding,
    seeds: Sequence[int | None] | None = None,
    begun: Sequence[tuple[int, ...]] | None = None,
    enough: Sequence[Callable[[str], bool] | None] | None = None,
) -> list[Completion]:
    """A conversation without a seed is decoded greedily. `begun` has each reply's first tokens.

    A reply may be cut short once its `enough` holds of the answer so far.

    All replies first get room for an answer. Those that are reasoning go on in rounds of doubling
    length, so that no batch holds memory for the whole budget of every reply.
    """
    rendered = [model.render(conversation) for conversation in conversations]
    seeds = seeds if seeds and decoding.temperature else [None] * len(rendered)
    begun, enough = begun or [()] * len(rendered), enough or [None] * len(rendered)
    keys = list(zip(rendered, seeds, begun, enough, strict=True))
    distinct = list(dict.fromkeys(keys))
    replies = {
        (text, seed, own, rule): Completion(
            model, decoding, ids, model.chat.opened(text), seed, list(own), rule
        )
        for (text, seed, own, rule), ids in zip(
            distinct, model.encode([key[0] for key in distinct]), strict=True
        )
    }
    if not replies:
        return []
    for reply in replies.values():
        model.check_fits(len(reply.prompt), decoding.max_new_tokens)
        if reply.ids:
            reply.read()
    check_forward(model, replies[keys[0]].prompt)
    going, limit = sorted(replies.values(), key=lambda r: len(r.prompt)), decoding.max_new_tokens
    prefix = cache_prefix(model, [reply.prompt for reply in going])
    while going:
        _extend_all(model, prefix, going, limit, decoding)
        going = [reply for reply in going if reply.room()]
        if going:
            limit = min(max(len(going[0].ids), MIN_ROUND), max(reply.room() for reply in going))
    return [replies[key] for key in keys]


def _extend_all(
    model: LanguageModel,
    prefix: PrefixCache,
    replies: Sequence[Completion],
    limit: int,
    decoding: Decoding,
) -> None:
    batches = in_batches(
        replies,
        lambda r: len(r.prompt) + len(r.ids) - prefix.reusable(r.prompt, 1) + limit,
        model.cache_budget,
        lambda batch: _extend(model, prefix, batch, limit, decoding),
    )
    for reply, ids in zip(replies, (ids for batch in batches for ids in batch), strict=True):
        reply.ids = ids
        reply.read()


def _extend(
    model: LanguageModel,
    prefix: PrefixCache,
    replies: Sequence[Completion],
    limit: int,
    decoding: Decoding,
) -> list[list[int]]:
    """Each reply's tokens, with up to `limit` more."""
    # Copies, since a batch that runs out of memory is begun again.
    replies = [replace(reply, ids=list(reply.ids)) for reply in replies]
    prompts = [[*reply.prompt, *reply.ids] for reply in replies]
    uniforms = [_uniforms(reply, limit) for reply in replies]

    def choose(logits: Tensor, rows: list[int], step: int) -> list[int]:
        best = logits.max(dim=-1)
        tokens = best.indices
        if sampled := [place for place, row in enumerate(rows) if uniforms[row]]:
            own = torch.tensor([uniforms[rows[place]][step] for place in sampled])
            at = sent(torch.tensor(sampled), logits.device)
            scaled = (logits[at].float() - best.values[at, None]) / decoding.temperature
            tokens[at] = sample_top_p(scaled, sent(own, logits.device), decoding.top_p)
        chosen = tokens.masked_fill(~best.values.isfinite(), -1).tolist()
        if -1 in chosen:
            raise model.not_finite()
        return chosen

    outputs = [reply.ids for reply in replies]
    given = outputs, limit, choose, lambda row: replies[row].finished()
    model.expect(max(map(len, prompts)) + limit)
    if model.tuned:
        decode(model, tuned_stepper(model, prefix, prompts, limit), *given)
    else:
        decode_plain(model, prompts, *given)
    return outputs


def _uniforms(reply: Completion, count: int) -> list[float]:
    """A random number for each of its next tokens, which no batch or round has a say in."""
    if reply.seed is None:
        return []
    rng = Random(reply.seed)
    return [rng.random() for _ in range(len(reply.ids) + count)][len(reply.ids) :]
