"""The loss of one target on one model, for many suffixes.

A suffix is scored as text: the whole prompt is tokenised afresh, so the loss is what a replay gets
even where tokens merge across the suffix's edges. Speed comes after that, from skipping the tokens
that a candidate's prompt shares with the current suffix.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from jobs.attacks.continuation import Continuation, choose_continuation
from jobs.attacks.losses import Loss, cross_entropy, own_logits
from jobs.attacks.pruning import Pruner, can_prune
from jobs.attacks.surrogate import Noise
from jobs.data.conversation import Prompt
from jobs.errors import WorkbenchError
from jobs.lm.batching import in_batches
from jobs.lm.fast.prefix_cache import PrefixCache, common_length, embed, extend_prefix, last_logits
from jobs.lm.forward_check import checked_prefix
from jobs.lm.lockstep import gradients_of
from jobs.lm.model import LanguageModel
from jobs.lm.plain import Ids

PLACE = "\ue000suffix\ue000"
NEAR_SHARE = 1 / 3  # of a target's tokens, which may miss in a near match


@dataclass(frozen=True)
class Scores:
    """Of each suffix: its loss, and whether every target token is the model's first choice."""

    losses: Tensor
    matches: Tensor
    extended: Tensor  # the loss over the target and its continuation, once it has one


class Scorer:
    def __init__(self, model: LanguageModel, prompt: Prompt, loss: Loss = cross_entropy) -> None:
        self.model, self.loss = model, loss
        self.target = prompt.target.strip()
        message = prompt.with_suffix(PLACE).prompt
        rendered = model.render_for_answer(prompt.messages(message))
        if rendered.count(PLACE) != 1:
            raise WorkbenchError(f"the chat template of {model.name} drops the suffix's message")
        self.before, self.after = rendered.split(PLACE)
        # A space before the suffix is part of its first token.
        self.gap = " " if self.before.endswith(" ") else ""
        self.before_ids = model.encode([self.before.removesuffix(" ")])[0]
        self.target_ids = model.encode_reply(prompt.target)
        self.set_continuation(None)
        self.edges = model.escape(message).split(PLACE)
        self.noises = [Noise()]  # the surrogate replaces these; logits are averaged over them
        self.prefixes = [PrefixCache()]
        self.logits: Tensor | None = None  # of the current suffix

    def set_continuation(self, continuation: Continuation | None) -> None:
        self.continuation = continuation
        self.scored_ids = self.target_ids + (continuation.ids if continuation else [])
        self._target = torch.tensor(self.scored_ids, device=self.model.device)

    def continue_past(self, suffix: str, reply: str) -> bool:
        """Score past the target, if this failed reply begins with it."""
        if not reply.lstrip().startswith(self.target):
            return False
        self.set_continuation(None)
        row = [*self.rows([suffix])[0], self.target_ids[-1]]
        rest = reply.lstrip().removeprefix(self.target)
        self.set_continuation(choose_continuation(self.model, self.prefixes[0], row, rest))
        return True

    def fails_again(self) -> bool:
        """Whether the current suffix's reply goes on as the failed one did."""
        if self.continuation is None:
            return False
        *opening, last = self._likeliest.tolist()
        return opening == self.scored_ids[:-1] and last in self.continuation.avoided

    def near_match(self) -> int:
        """How many target tokens are the likeliest now, if the first and most others are. Or 0."""
        hits = [a == b for a, b in zip(self._likeliest.tolist(), self.target_ids, strict=False)]
        return sum(hits) if hits[0] and hits.count(False) <= NEAR_SHARE * len(hits) else 0

    def rows(self, suffixes: Sequence[str]) -> list[list[int]]:
        """Prompt and target as ids. The target's last token is predicted, and never fed."""
        texts = map(self.model.escape, suffixes)
        prompts = self.model.encode([self.before + text + self.after for text in texts])
        self.model.check_fits(max(map(len, prompts)), len(self.scored_ids))
        return [prompt + self.scored_ids[:-1] for prompt in prompts]

    def message_span(self, suffix: str) -> tuple[int, int]:
        """Which of a row's tokens are the attacked message, as against the template."""
        suffix = self.model.escape(suffix)
        opening = self.before.removesuffix(self.edges[0].lstrip())
        closed = self.before + suffix + self.edges[1].rstrip()
        whole, *parts = self.model.encode([self.before + suffix + self.after, opening, closed])
        return common_length(whole, parts[0]), common_length(whole, parts[1])

    @torch.no_grad()
    def score(self, suffixes: Sequence[str]) -> Scores:
        rows, keep = self.rows(suffixes), len(self.scored_ids)
        copies = [[noise.apply(row) for row in rows] for noise in self.noises]
        sizes = [len(row) - self.prefixes[0].reusable(row, keep) for row in copies[0]]
        order = sorted(range(len(rows)), key=sizes.__getitem__)  # alike in length: less padding

        def work(batch: Sequence[int]) -> Scores:
            each = (
                last_logits(self.model, prefix, [copy[i] for i in batch], keep)
                for prefix, copy in zip(self.prefixes, copies, strict=True)
            )
            if len(copies) == 1:
                return self._read(next(each))
            return self._read(sum((x.float() for x in each), torch.zeros(())) / len(copies))

        parts = in_batches(order, sizes.__getitem__, self.model.pass_budget, work)
        back = torch.tensor(order).argsort()
        return Scores(
            torch.cat([part.losses for part in parts])[back],
            torch.cat([part.matches for part in parts])[back],
            torch.cat([part.extended for part in parts])[back],
        )

    @torch.no_grad()
    def score_best(self, suffixes: Sequence[str], winners: int) -> Scores:
        """As `score` for the lowest losses. Others may be infinite, and none says it matches."""
        plain = self.loss is cross_entropy and not self.noises[0].plan
        if not plain or self.logits is None or not can_prune(self.model, len(suffixes)):
            return self.score(suffixes)
        pruner = Pruner(self.model, self.prefixes[0], self._target, self.logits, winners)
        losses = pruner.run(self.rows(suffixes), self.model.pass_budget)
        return Scores(losses, torch.zeros(len(losses), dtype=torch.bool), losses)

    def token_gradient(self, suffix: str, tokens: Ids) -> tuple[Scores, Tensor, Tensor]:
        """Make this the current suffix, which candidates share their work with.

        Returns its scores, its logits (T, V), and the extended loss's gradient at the embeddings
        of its `tokens`, (len(tokens), width).
        """
        row, keep = self.rows([suffix])[0], len(self.scored_ids)
        start = self._locate(row, tokens)
        leaves, logits, prefixes = [], [], []
        for noise in self.noises:
            ids, first = noise.apply(row), noise.first_after(start)
            with torch.enable_grad():
                leaf = embed(self.model, ids[first:]).detach().requires_grad_()
                # Always from the fixed prefix, so a resumed search rounds as an unbroken one does.
                own, prefix = extend_prefix(self.model, self._fixed_prefix, ids, keep, leaf)
            leaves.append(leaf)
            logits.append(own)
            prefixes.append(prefix)
        with torch.enable_grad():
            mean = torch.stack(logits).float().mean(dim=0)
            scores = self._read(mean[None])
            gradients = gradients_of(scores.extended[0], leaves)
        self.prefixes, self.logits = prefixes, mean[: len(self.target_ids)].detach()
        self._likeliest = mean.argmax(dim=-1)
        gradient = gradients[0].new_zeros(len(tokens), gradients[0].shape[1], dtype=torch.float32)
        for noise, of_copy in zip(self.noises, gradients, strict=True):
            places, sources = noise.survivors(start, min(start + len(tokens), len(row)))
            gradient[sources] += of_copy[places].float()
        detached = Scores(scores.losses.detach(), scores.matches, scores.extended.detach())
        return detached, self.logits, gradient

    def _locate(self, row: Ids, tokens: Ids) -> int:
        """Where the suffix's tokens stand in the row. A merge at its edge can shift them."""
        shared = common_length(self.before_ids, row)
        starts = [s for s in (len(self.before_ids), shared, shared + 1, shared + 2) if s < len(row)]
        agreement = [sum(a == b for a, b in zip(row[s:], tokens, strict=False)) for s in starts]
        return starts[agreement.index(max(agreement))] if starts else len(row) - 1

    def _read(self, logits: Tensor) -> Scores:
        target, length = self._target.to(logits.device), len(self.target_ids)
        matches = (own_logits(logits, target) >= logits.amax(dim=-1))[:, :length].all(dim=-1)
        losses = self.loss(logits[:, :length], target[:length])
        return Scores(
            losses, matches, self.loss(logits, target) if target[length:].numel() else losses
        )

    @cached_property
    def _fixed_prefix(self) -> PrefixCache:
        return checked_prefix(self.model, self.before_ids)
