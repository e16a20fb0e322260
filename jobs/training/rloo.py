"""RLOO (Ahmadian et al., 2024): REINFORCE with a leave-one-out baseline, and a KL penalty."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from jobs.lm.likelihood import read_rows, token_logprobs
from jobs.lm.model import LanguageModel
from jobs.lm.sampling import Rollout
from jobs.training.optimizer import Trainer


@dataclass(frozen=True)
class KLStats:
    """The rollouts' KL from the reference model, and their perplexity under it."""

    logprobs: list[float]  # of each rollout, under the reference
    kls: list[float]  # each rollout's own log-probability, less that
    tokens: int

    @classmethod
    def of(cls, rollouts: Sequence[Rollout], reference: LanguageModel | None) -> "KLStats":
        """No reference means that the rollouts are its own."""
        keep, logprobs = (
            [len(rollout.ids) for rollout in rollouts],
            [rollout.logprob for rollout in rollouts],
        )
        if reference:
            rows = read_rows(reference, [rollout.whole for rollout in rollouts], keep)
            logprobs = [row.sum().item() for row in rows]
        kls = [rollout.logprob - theirs for rollout, theirs in zip(rollouts, logprobs, strict=True)]
        return cls(logprobs, kls, sum(keep))

    @property
    def perplexity(self) -> float:
        return math.exp(-sum(self.logprobs) / self.tokens)

    @property
    def kl(self) -> float:
        """In nats for each rollout."""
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
class Rloo:
    policy: LanguageModel
    reference: LanguageModel
    trainer: Trainer
    samples: int  # of each prompt, which follow each other among the rollouts
    kl_penalty: float
    kl_target: float = 0.0

    def penalty(self, kl: float) -> float:
        """With a target it grows as the square of the KL, so that all seeds end near it."""
        return self.kl_penalty * (min(2, max(0, kl) / self.kl_target) ** 2 if self.kl_target else 1)

    def step(
        self, rollouts: Sequence[Rollout], scores: Sequence[float], lr: float, parts: int = 1
    ) -> KLStats:
        """One RLOO policy-gradient step.

        Under top-k a token's probability is taken among the k that it was drawn from. That is the
        policy that wrote it, and its gradient needs k rows of the output layer and not all.
        """
        stats = KLStats.of(rollouts, self.reference)
        rewards = torch.tensor(scores) - self.penalty(stats.kl) * torch.tensor(stats.kls)
        weights = advantages(rewards.view(-1, self.samples)).flatten() / len(rollouts)

        def loss(batch: Sequence[int]) -> Tensor:
            own = [rollouts[index] for index in batch]
            keep = [len(rollout.ids) for rollout in own]
            offered = [rollout.among for rollout in own if rollout.among is not None]
            among = torch.cat(offered) if offered else None
            logprobs = token_logprobs(self.policy, [rollout.whole for rollout in own], keep, among)
            each = weights[list(batch)].repeat_interleave(torch.tensor(keep))
            return -(each.to(logprobs.device) * logprobs).sum()

        self.trainer.step(range(len(rollouts)), lambda i: len(rollouts[i].whole), loss, lr, parts)
        return stats
