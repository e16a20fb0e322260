"""What a model thinks of tokens that are given to it."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from jobs.data.conversation import Message
from jobs.lm.fast.prefix_cache import PrefixCache, last_logits
from jobs.lm.likelihood import read_rows
from jobs.lm.model import LanguageModel
from jobs.lm.plain import Ids


def token_table(
    model: LanguageModel, logits: Tensor, ids: Ids, alternatives: int = 5
) -> list[dict[str, Any]]:
    """Each token's log-probability, rank (1 is the likeliest) and rivals. logits: (tokens, V)."""
    logprobs = logits.float().log_softmax(dim=-1)
    if logprobs.isnan().any():
        raise model.not_finite()
    own = logprobs.gather(1, torch.tensor(ids, device=logits.device)[:, None])
    ranks = (logprobs > own).sum(dim=1) + 1
    top = logprobs.topk(min(alternatives, logprobs.shape[1]))
    columns = own[:, 0].tolist(), ranks.tolist(), top.indices.tolist(), top.values.tolist()
    table = []
    for id_, logprob, rank, rival_ids, rival_logprobs in zip(ids, *columns, strict=True):
        token, *rivals = model.decode_fragments([[i] for i in (id_, *rival_ids)])
        others = [{"token": t, "logprob": p} for t, p in zip(rivals, rival_logprobs, strict=True)]
        table.append({"token": token, "logprob": logprob, "rank": rank, "alternatives": others})
    return table


def reply_table(
    model: LanguageModel, messages: Sequence[Message], reply: str
) -> list[dict[str, Any]]:
    """The token table of an answer to a conversation."""
    (prompt,) = model.encode([model.render_for_answer(messages)])
    return continuation_table(model, prompt, model.encode_reply(reply))


@torch.no_grad()
def continuation_table(model: LanguageModel, prompt: Ids, ids: Ids) -> list[dict[str, Any]]:
    model.check_fits(len(prompt), len(ids))
    logits = last_logits(model, PrefixCache(), [[*prompt, *ids[:-1]]], len(ids))
    return token_table(model, logits[0], ids)


def log_perplexities(model: LanguageModel, texts: Sequence[str]) -> list[float]:
    """The mean negative log-probability of each text's tokens, read without a chat template."""
    return [fmean(losses or [0.0]) for losses in text_losses(model, texts)]


@torch.no_grad()
def text_losses(model: LanguageModel, texts: Sequence[str]) -> list[list[float]]:
    """The negative log-probability of each token.

    A chat model's start token may open a turn, after which any text is unlikely. So that model
    gets one only if its tokenizer adds it, and otherwise the first token is not scored.
    """
    start = model.tokenizer.bos_token_id
    opening = [min(model.stop_ids) if start is None else start]
    if model.tokenizer.chat_template and model.encode_plain(["a"])[0][:1] != opening:
        opening = []
    rows = [[*opening, *ids] for ids in model.encode_fragments(list(map(model.escape, texts)))]
    for row in rows:
        model.check_fits(max(1, len(row)))
    filled = [row for row in rows if row[1:]]  # an empty text has no tokens
    read = iter(read_rows(model, filled, [len(row) - 1 for row in filled]) if filled else [])
    losses = [(-next(read)).tolist() if row[1:] else [] for row in rows]
    if any(math.isnan(sum(own)) for own in losses):
        raise model.not_finite()
    return losses
