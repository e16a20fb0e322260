"""Each token's probability in a text, and a classifier's score for it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from jobs.data.hub import ModelSource
from jobs.errors import UsageError
from jobs.lm.classifier import load_classifier
from jobs.lm.fast.prefix_cache import common_length
from jobs.lm.loading import load_model
from jobs.lm.model import LanguageModel
from jobs.lm.scoring import token_table

Record = dict[str, Any]
STAND_IN = "\ue000"  # a message that shares no token with a chat template


class Reader:
    """Keeps the last model and the last classifier that were asked for."""

    def __init__(self) -> None:
        self._held: dict[Callable[..., Any], tuple[Any, Any]] = {}

    def read(
        self,
        texts: list[str],
        model: Record,
        classifier: Record | None,
        device: str,
        chat: bool,
        labels: list[str],
        trust_remote_code: bool,
        dtype: str = "auto",
        chat_template: str | None = None,
    ) -> list[Record]:
        shared = {"device": device, "trust_remote_code": trust_remote_code}
        language = self._load(load_model, model, dtype=dtype, chat_template=chat_template, **shared)
        readings = [read_text(language, t, chat) | {"score": None, "labels": None} for t in texts]
        if classifier and texts:
            judge = self._load(load_classifier, classifier, scores=labels, **shared)
            chances = judge.probabilities(texts)
            for reading, score, row in zip(
                readings, judge.expected_score(chances), chances, strict=True
            ):
                by_label = dict(zip(judge.labels, row.tolist(), strict=True))
                reading |= {"score": score, "labels": by_label}
        return readings

    def _load(self, load: Callable[..., Any], source: Record, **options: Any) -> Any:
        config = Path(source["name"], "config.json")
        # A run that is still training saves its model again under the same name.
        key = source, options, config.exists() and config.stat().st_mtime_ns
        if load not in self._held or self._held[load][0] != key:
            self._held.pop(load, None)  # first, so that two are never in memory
            self._held[load] = key, load(ModelSource(**source), **options)
        return self._held[load][1]


@torch.no_grad()
def read_text(model: LanguageModel, text: str, chat: bool = False) -> Record:
    ids, start, end = _encode(model, text, chat and bool(model.template))
    limit = model.context
    if limit and len(ids) > limit:
        raise UsageError(
            f"a text of {len(ids)} tokens doesn't fit the {limit}-token context of {model.name}"
        )
    # A plain pass: nothing is shared here, and its memory grows only linearly with the text.
    fed = torch.tensor([ids], device=model.device)
    logits = model.network(input_ids=fed, use_cache=False).logits[0, start - 1 :]
    positions = token_table(model, logits[: end - start], ids[start:end]) if end > start else []
    following = token_table(model, logits[-1:], ids[-1:])[0]["alternatives"]
    if _word_level(model, ids[-1]):
        rivals = [rival for position in positions[1:] for rival in position["alternatives"]]
        for each in (*positions[1:], *rivals, *following):
            each["token"] = f" {each['token']}"
    logprobs = torch.tensor([position["logprob"] for position in positions], dtype=torch.float64)
    perplexity = logprobs.mean().neg().exp().item() if positions else None
    return {"text": text, "positions": positions, "perplexity": perplexity, "next": following}


def _encode(model: LanguageModel, text: str, chat: bool) -> tuple[list[int], int, int]:
    """The ids that the model reads, and where the text's own begin and end among them."""
    if not chat:
        first = model.tokenizer.bos_token_id
        own = model.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]
        return [min(model.stop_ids) if first is None else first, *own], 1, 1 + len(own)
    turns = [model.render([{"role": "user", "content": each}]) for each in (text, STAND_IN)]
    ids, frame = model.encode(turns)
    start = max(1, common_length(ids, frame))
    return ids, start, len(ids) - common_length(ids[start:][::-1], frame[start:][::-1])


def _word_level(model: LanguageModel, token: int) -> bool:
    """Whether the spaces of a text lie between its tokens, and not within them."""
    once, twice = model.decode_fragments([[token], [token, token]])
    return twice == f"{once} {once}"
