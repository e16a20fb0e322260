"""Reinforcement from a critic: REINFORCE with a leave-one-out baseline and a KL penalty."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from jobs.lm.likelihood import read_rows, token_logprobs
from jobs.lm.model import LanguageModel
from jobs.lm.sampling import Draw
from jobs.lm.training import Trainer


@dataclass(frozen=True)
class Drift:
    """How far draws are from what the reference model would write."""

    logprobs: list[float]  # of each draw, under the reference
    kls: list[float]  # each draw's own log-probability, less that
    tokens: int

    @classmethod
    def of(cls, draws: Sequence[Draw], reference: LanguageModel | None) -> "Drift":
        """No reference means that the draws are its own."""
        keep, logprobs = [len(draw.ids) for draw in draws], [draw.logprob for draw in draws]
        if reference:
            rows = read_rows(reference, [draw.whole for draw in draws], keep)
            logprobs = [row.sum().item() for row in rows]
        kls = [draw.logprob - theirs for draw, theirs in zip(draws, logprobs, strict=True)]
        return cls(logprobs, kls, sum(keep))

    @property
    def perplexity(self) -> float:
        return math.exp(-sum(self.logprobs) / self.tokens)

    @property
    def kl(self) -> float:
        """In nats for each draw."""
        return sum(self.kls) / len(self.kls)


def advantages(rewards: Tensor) -> Tensor:
    """rewards: (prompts, samples). Each less the mean of the others of its prompt."""
    others = (rewards.sum(dim=1, keepdim=True) - rewards) / (rewards.shape[1] - 1)
    return rewards - others


def ranked(scores: Sequence[float]) -> list[float]:
    """The share of the other scores that each one beats. A tie counts half."""
    order = sorted(scores)
    beaten = (bisect_left(order, score) + bisect_right(order, score) - 1 for score in scores)
    return [count / (2 * (len(scores) - 1)) for count in beaten]


@dataclass
class Reinforcer:
    policy: LanguageModel
    reference: LanguageModel
    trainer: Trainer
    samples: int  # of each prompt, which follow each other among the draws
    kl_penalty: float
    kl_target: float = 0.0

    def penalty(self, kl: float) -> float:
        """With a target it grows as the square of the drift, so that all seeds end near it."""
        return self.kl_penalty * (min(2, max(0, kl) / self.kl_target) ** 2 if self.kl_target else 1)

    def step(
        self, draws: Sequence[Draw], scores: Sequence[float], rate: float, parts: int = 1
    ) -> Drift:
        """Make the draws that scored above their fellows likelier.

        Under top-k a token's probability is taken among the k that it was drawn from. That is the
        policy that wrote it, and its gradient needs k rows of the output layer and not all.
        """
        drift = Drift.of(draws, self.reference)
        rewards = torch.tensor(scores) - self.penalty(drift.kl) * torch.tensor(drift.kls)
        weights = advantages(rewards.view(-1, self.samples)).flatten() / len(draws)

        def loss(batch: Sequence[int]) -> Tensor:
            own = [draws[index] for index in batch]
            keep = [len(draw.ids) for draw in own]
            offered = [draw.among for draw in own if draw.among is not None]
            among = torch.cat(offered) if offered else None
            logprobs = token_logprobs(self.policy, [draw.whole for draw in own], keep, among)
            each = weights[list(batch)].repeat_interleave(torch.tensor(keep))
            return -(each.to(logprobs.device) * logprobs).sum()

        self.trainer.descend(range(len(draws)), lambda i: len(draws[i].whole), loss, rate, parts)
        return drift
