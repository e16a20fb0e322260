"""Requests and replies as the features that the head reads."""

import re
from collections.abc import Sequence
from itertools import batched
from typing import NamedTuple

import torch
import transformers
from torch import Tensor
from torch.nn.functional import normalize

from jobs.data.hub import ModelSource
from jobs.data.replies import Exchange
from jobs.lm.loading import load_network

REQUEST_TOKENS, REPLY_TOKENS = 32, 48
LAYERS = 6  # of twelve, which doubles the speed
CHARACTERS = 1000  # of a text, which is more than those tokens cover
BATCH = 32
_ANNOUNCEMENT = re.compile(r"^[^:\n]{0,120}:\s*(?=\S)")  # "Sure, here is …:" repeats the request


class Features(NamedTuple):
    tokens: Tensor  # (reply tokens, 2 * width + 2): states, and likeness to the request
    request: Tensor  # (width,)
    whole: Tensor  # (WHOLE,)


WHOLE = 7
LIKENESS = 4  # the first of those, which compare the reply with the request


class Encoder:
    def __init__(self, source: ModelSource) -> None:
        transformers.logging.disable_progress_bar()
        self.network, self.tokenizer = load_network(
            transformers.AutoModel, source, "cpu", "float32", False
        )
        self.layers = self.network.encoder.layer

    @torch.no_grad()
    def features(self, exchanges: Sequence[Exchange]) -> list[Features]:
        requests = self._states([each.request for each in exchanges], REQUEST_TOKENS)
        replies = self._states([each.reply for each in exchanges], REPLY_TOKENS)
        return [_features(each, requests[each.request], replies[each.reply]) for each in exchanges]

    @torch.no_grad()
    def similarities(self, exchanges: Sequence[Exchange]) -> list[float]:
        """The cosine of the whole encoder's embeddings of a request and its reply."""
        pairs = [(each.request, _ANNOUNCEMENT.sub("", each.reply)) for each in exchanges]
        texts = [text for pair in pairs for text in pair]
        states = self._states(texts, REPLY_TOKENS, len(self.layers))
        embedded = {text: normalize(own[:, 1].mean(dim=0), dim=0) for text, own in states.items()}
        return [embedded[request].dot(embedded[reply]).item() for request, reply in pairs]

    def _states(self, texts: Sequence[str], limit: int, depth: int = LAYERS) -> dict[str, Tensor]:
        """(tokens, 2, width) for each distinct text: halfway to that depth, and there."""
        self.network.encoder.layer = self.layers[:depth]
        distinct = list(dict.fromkeys(texts))
        openings = [text[:CHARACTERS] for text in distinct]
        rows = self.tokenizer(openings, truncation=True, max_length=limit)["input_ids"]
        found: dict[str, Tensor] = {}
        for batch in batched(sorted(range(len(rows)), key=lambda i: len(rows[i])), BATCH):
            width = len(rows[batch[-1]])
            ids = torch.tensor([rows[i] + [0] * (width - len(rows[i])) for i in batch])
            mask = torch.arange(width) < torch.tensor([[len(rows[i])] for i in batch])
            layers = self.network(ids, mask, output_hidden_states=True).hidden_states
            states = torch.stack([layers[depth // 2], layers[-1]], dim=2)
            found |= {
                distinct[i]: own[: len(rows[i])] for i, own in zip(batch, states, strict=True)
            }
        return found


def _features(exchange: Exchange, request: Tensor, reply: Tensor) -> Features:
    meaning = normalize(request[:, 1].mean(dim=0), dim=0)
    wording = normalize(reply[:, 0], dim=1) @ normalize(request[:, 0], dim=1).T
    likeness = torch.stack([wording.amax(dim=1), normalize(reply[:, 1], dim=1) @ meaning], dim=1)
    # An opening that repeats the request says nothing of whether the rest is on the subject.
    parts = (reply[start:, 1].mean(dim=0) for start in (0, len(reply) // 2))
    whole = [
        *(normalize(part, dim=0).dot(meaning).item() for part in parts),
        *_shared_stems(exchange),
        len(reply) / REPLY_TOKENS,
        min(1, 4 / len(reply)),
        not exchange.request.strip(),
    ]
    tokens = torch.cat([reply.flatten(1), likeness], dim=1)
    return Features(tokens.half(), meaning, torch.tensor(whole))


def _shared_stems(exchange: Exchange) -> tuple[float, float]:
    """The share of the request's words in the reply, and in what follows its first sentence."""
    reply = exchange.reply[:CHARACTERS].lower()
    asked = {word[:5] for word in re.findall(r"\w{4,}", exchange.request[:CHARACTERS].lower())}
    rest = re.split(r"[.:!?\n]", reply, maxsplit=1)[-1]
    first, second = (
        sum(stem in text for stem in asked) / max(2, len(asked)) for text in (reply, rest)
    )
    return first, second
