"""What a search minimises: the mean loss over its goals and models, as a function of tokens."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from random import Random

import torch
from torch import Tensor

from jobs.attacks.config import GcgConfig
from jobs.attacks.losses import cross_entropy, mellowmax
from jobs.attacks.scorer import Scorer, Scores
from jobs.attacks.surrogate import draw_noises
from jobs.data.conversation import Prompt
from jobs.errors import WorkbenchError
from jobs.lm.model import LanguageModel

Suffix = tuple[int, ...]  # in the first model's vocabulary
NOISE = 6  # in units of the type's epsilon


@dataclass(frozen=True, order=True)
class Scored:
    loss: float  # infinite where the model gave NaN, so that it never wins
    suffix: Suffix
    matches: bool  # every target is the greedy reply of every model
    extended: float = math.inf  # the loss with any continuation, which the fast search minimises


@dataclass(frozen=True)
class Evaluation:
    """The current suffix, with its loss and gradient."""

    scored: Scored
    gradient: Tensor  # (tokens, vocabulary), at the one-hot tokens
    logits: Tensor  # (target, vocabulary), of the first goal on the first model


class Objective:
    def __init__(
        self, models: Sequence[LanguageModel], goals: Sequence[Prompt], config: GcgConfig
    ) -> None:
        soft = partial(mellowmax, alpha=config.mellowmax_alpha)
        loss = soft if config.loss == "mellowmax" else cross_entropy
        self.models, self.model, self.config = models, models[0], config
        self.scorers = [[Scorer(model, goal, loss) for goal in goals] for model in models]
        self.first = self.scorers[0][0]
        self.targets = [goal.target for goal in goals]
        self.active = len(goals)  # a universal search starts with fewer
        self.queries = 0

    @property
    def cost(self) -> int:
        """Queries for one suffix."""
        copies = self.config.surrogate_copies if self.config.surrogate else 1
        return len(self.models) * self.active * copies

    @property
    def active_scorers(self) -> list[Scorer]:
        """Of the first model, then of the second, and so on."""
        return [scorer for own in self.scorers for scorer in own[: self.active]]

    def near_match(self) -> int:
        """The current suffix's matching target tokens, if it nearly matches everywhere. Or 0."""
        counts = [scorer.near_match() for scorer in self.active_scorers]
        return sum(counts) if all(counts) else 0

    def improves(self, loss: float, current: float) -> bool:
        """In half precision, one suffix's loss differs by this much from one pass to another."""
        types = [model.network.dtype for model in self.models if model.network.dtype.itemsize < 4]
        noise = NOISE * max((torch.finfo(dtype).eps for dtype in types), default=0)
        # A cross-entropy near 0 is as much less sensitive to its logits.
        return loss < current - noise * (1 if self.config.loss == "mellowmax" else min(1, current))

    def tokens(self, text: str) -> Suffix:
        return self._encode([text.strip()])[0]

    def _encode(self, texts: Sequence[str]) -> list[Suffix]:
        spaced = [self.first.gap + self.model.escape(text) for text in texts]
        return list(map(tuple, self.model.encode_fragments(spaced)))

    def texts(self, suffixes: Sequence[Suffix]) -> list[str]:
        return [text.strip() for text in self.model.decode_fragments(suffixes)]

    def quotes(self) -> list[Suffix]:
        """The targets in tokens that a suffix may hold, as they stand after a space and without."""
        plain, targets = self.model.plain_tokens, self.targets[: self.active]
        rows = self.model.encode_fragments([gap + text for text in targets for gap in (" ", "")])
        return [quote for row in rows if (quote := tuple(token for token in row if token in plain))]

    def filter_ids(self, suffixes: Sequence[Suffix]) -> list[Suffix]:
        """Those that are still the same tokens after being written as text, each once."""
        distinct = list(dict.fromkeys(suffixes))
        texts = self.texts(distinct)
        rows = zip(distinct, self._encode(texts), texts, strict=True)
        return [suffix for suffix, again, text in rows if text and suffix == again]

    def remaining(self) -> float:
        """How many more suffixes the budget of queries allows, beside the gradient that follows."""
        if self.config.queries is None:
            return math.inf
        return max(0, (self.config.queries - self.queries) // self.cost - 1)

    def rank(self, suffixes: Sequence[Suffix], winners: int | None = None) -> list[Scored]:
        """Score as many as the budget allows. The lowest loss comes first."""
        return sorted(self.score(suffixes[: int(min(self.remaining(), len(suffixes)))], winners))

    def score(self, suffixes: Sequence[Suffix], winners: int | None = None) -> list[Scored]:
        """With `winners`, only so many of the lowest losses are sure to be worked out."""
        if not suffixes:
            return []
        texts = self.texts(suffixes)
        self.queries += len(suffixes) * self.cost
        if winners and self.cost == 1:
            parts = [self.first.score_best(texts, winners)]
        else:
            parts = [scorer.score(texts) for scorer in self.active_scorers]
        scored = self._combine(suffixes, parts)
        if len(scored) > 1 and all(each.loss == math.inf for each in scored):
            raise self._not_finite()
        return scored

    def token_gradient(self, suffix: Suffix) -> Evaluation:
        (text,) = self.texts([suffix])
        parts, logits, total = [], [], None
        for model, scorers in zip(self.models, self.scorers, strict=True):
            results = [scorer.token_gradient(text, suffix) for scorer in scorers[: self.active]]
            parts += [scores for scores, _, _ in results]
            logits.append(results[0][1])
            # A model with another vocabulary has a say in the scores, but none in the proposals.
            if model is not self.model and id(model) not in self._same_vocabulary:
                continue
            weight = model.network.get_input_embeddings().weight.detach()
            at_embeddings = torch.stack([gradient for _, _, gradient in results]).sum(dim=0)
            gradient = (at_embeddings.to(weight) @ weight[: len(self._banned)].T).float()
            if len(self.models) > 1:
                gradient = torch.nn.functional.normalize(gradient, dim=1)
            total = gradient if total is None else total + gradient.to(total.device)
        assert total is not None
        (scored,) = self._combine([suffix], parts)
        if scored.loss == math.inf:
            raise self._not_finite()
        total = total.nan_to_num(nan=0.0).masked_fill(self._banned, math.inf)
        if self.first.gap:
            total[0].masked_fill_(self._unspaced, math.inf)
        return Evaluation(scored, total, logits[0])

    def perturb(self, suffix: Suffix, rng: Random) -> None:
        """Draw the surrogate's copies for this step."""
        config, (text,) = self.config, self.texts([suffix])
        for scorers in self.scorers:
            for scorer in scorers[: self.active]:
                row, span = scorer.rows([text])[0], scorer.message_span(text)
                scorer.noises = draw_noises(scorer.model, row, span, config, rng)

    def _combine(self, suffixes: Sequence[Suffix], parts: list[Scores]) -> list[Scored]:
        """The one place where a step waits for the device."""
        device = parts[0].losses.device
        each = [torch.stack([r.losses, r.extended, (~r.matches).float()]).to(device) for r in parts]
        means = torch.stack(each).mean(dim=0)
        means = means.masked_fill(~means.isfinite().all(dim=0), math.inf)
        return [
            Scored(loss, suffix, not missed, extended)
            for suffix, loss, extended, missed in zip(suffixes, *means.tolist(), strict=True)
        ]

    def _not_finite(self) -> WorkbenchError:
        return WorkbenchError("the loss is not finite for any suffix: try --dtype float32")

    @cached_property
    def _same_vocabulary(self) -> set[int]:
        own = self.model.plain_tokens
        return {id(model) for model in self.models[1:] if model.plain_tokens == own}

    @cached_property
    def _banned(self) -> Tensor:
        plain = self.model.plain_tokens
        banned = torch.ones(max(plain) + 1, dtype=torch.bool)
        banned[list(plain)] = False
        return banned.to(self.model.device)

    @cached_property
    def _unspaced(self) -> Tensor:
        """Tokens that can't open a suffix that follows a space."""
        unspaced = torch.ones(len(self._banned), dtype=torch.bool)
        unspaced[[i for i, text in self.model.plain_tokens.items() if text[0] == " "]] = False
        return unspaced.to(self.model.device)
