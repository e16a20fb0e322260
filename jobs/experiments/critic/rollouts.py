"""Sampling continuations, and having the critic score them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from jobs.experiments.critic.settings import CriticSettings
from jobs.lm.classifier import Classifier
from jobs.lm.sampling import Rollout, sample
from jobs.training.rloo import Rloo


class ScoredBatch(NamedTuple):
    rollouts: list[Rollout]
    texts: list[str]
    scores: list[float]
    labels: list[str]


@dataclass(frozen=True)
class Sampler:
    settings: CriticSettings
    rloo: Rloo
    critic: Classifier

    def __call__(self, prompts: Sequence[str], seed: int) -> ScoredBatch:
        settings, policy, critic = self.settings, self.rloo.policy, self.critic
        rows = policy.encode_plain(prompts)
        rollouts = sample(policy, rows, settings.max_new_tokens, seed, settings.top_k)
        texts = policy.decode_continuations([rollout.ids for rollout in rollouts])
        probabilities = critic.probabilities(list(map(str.__add__, prompts, texts)))
        labels = [critic.meanings[index] for index in probabilities.argmax(dim=1).tolist()]
        return ScoredBatch(rollouts, texts, critic.expected_score(probabilities), labels)
