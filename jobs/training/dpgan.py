"""DP-GAN (Xu et al., 2018): a generator is rewarded for text that a language model finds novel.

Each `fault_*` switch brings back a fault of the published code.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from jobs.lm.likelihood import next_logits, read_rows, token_logprobs
from jobs.lm.model import LanguageModel
from jobs.lm.plain import Ids
from jobs.lm.sampling import sample
from jobs.lm.word_models import END, START, Line
from jobs.training.loop import Batches, seed_of
from jobs.training.optimizer import Trainer, mle_step

CLIP = 5.0


@dataclass(frozen=True)
class DpganConfig:
    seed: int
    lines_in_step: int
    generator_steps: int
    discriminator_steps: int
    refresh_steps: int
    discriminator_rate: float
    teacher_forcing: bool
    gamma: float
    baseline: bool
    bound_rewards: bool
    real_weight: float
    policy_weight: float
    fault_argmax: bool
    fault_lag: bool
    fault_no_gradient: bool
    fault_padding: bool
    fault_sign: bool
    fault_start_token: bool


def returns(rewards: Sequence[Tensor], gamma: float, baseline: bool) -> list[Tensor]:
    """R_t = Σ_{i≥t} γ^(i−1) S r_i, where S is the mean of a line's word rewards r."""
    lengths = [len(row) for row in rewards]
    earned = pad_sequence([row * row.mean() for row in rewards], batch_first=True)
    real = torch.arange(earned.shape[1]) < torch.tensor(lengths)[:, None]
    if baseline:  # word by word: all rewards are positive, so a line would gain by mere length
        earned = (earned - earned[real].mean()) * real
    ahead = (earned * gamma ** torch.arange(earned.shape[1])).flip(1).cumsum(1).flip(1)[real]
    if baseline:
        ahead = ahead / (ahead.square().mean().sqrt() + 1e-8)
    return list(ahead.split(lengths))


class Dpgan:
    """A row is a line as the models see it: its words, then the end token if it has ended."""

    def __init__(
        self,
        generator: LanguageModel,
        discriminator: LanguageModel,
        config: DpganConfig,
        real: Sequence[Line],
    ) -> None:
        self.generator, self.discriminator, self.config = generator, discriminator, config
        self.longest = max(map(len, real))
        self.batches = {
            use: Batches(real, config.lines_in_step, seed_of(config.seed, use))
            for use in ("mle", "discriminator", "generator")
        }
        self.bound = math.log(len(generator.tokenizer)) if config.bound_rewards else math.inf
        self.trainers = {
            name: Trainer(model.network, model.logit_budget, "adam", clip=CLIP)
            for name, model in (("generator", generator), ("discriminator", discriminator))
        }

    def adversarial_round(self, index: int, lr: float) -> list[float]:
        """One iteration of the paper's Algorithm 1. Returns the discriminator's losses."""
        config = self.config
        if index == 0:
            self.trainers["generator"].reset_optimizer()
        for step in range(index * config.generator_steps, (index + 1) * config.generator_steps):
            real = self.batches["generator"][step]
            self.policy_gradient_step(self.fakes(real, seed_of(config.seed, "policy", step)), lr)
            if config.teacher_forcing:
                self.mle_step(real, lr)
        first = config.discriminator_steps + index * config.refresh_steps
        return self.train_discriminator(range(first, first + config.refresh_steps))

    def train_discriminator(self, steps: range) -> list[float]:
        """The fakes of all these steps are sampled together. Returns each step's loss."""
        batches = [self.batches["discriminator"][step] for step in steps]
        lines = [line for batch in batches for line in batch]
        fakes = iter(self.fakes(lines, seed_of(self.config.seed, "fakes", steps.start)))
        return [self.discriminator_step(real, [next(fakes) for _ in real]) for real in batches]

    def sample(self, count: int, seed: int) -> list[list[int]]:
        """Rows sampled from the generator."""
        rollouts = sample(self.generator, [[START]] * count, self.longest + 1, seed)
        return [rollout.ids for rollout in rollouts]

    @torch.no_grad()
    def fakes(self, real: Sequence[Line], seed: int) -> list[list[int]]:
        """As many rows as there are real lines, for either model to learn from."""
        if not self.config.fault_argmax:
            return self.sample(len(real), seed)
        rows, size = [], self.config.lines_in_step
        for start in range(0, len(real), size):
            prefixes = [[START, *line] for line in real[start : start + size]]
            keep = [len(prefix) for prefix in prefixes]
            best = next_logits(self.generator, prefixes, keep).argmax(dim=1).cpu()
            rows += [row.tolist() for row in best.split(keep)]
        return [row[: row.index(END) + 1] if END in row else row for row in rows]

    def shown(self, fake: Ids) -> list[int]:
        """A fake as the discriminator gets it."""
        return [START, *fake] if self.config.fault_start_token else list(fake)

    def rewards(self, fakes: Sequence[Ids]) -> list[Tensor]:
        """r_t = −log D(y_t | y_<t), for each token that the discriminator is shown."""
        rows = [[START, *self.shown(fake)] for fake in fakes]
        logprobs = read_rows(self.discriminator, rows, [len(row) - 1 for row in rows])
        return [(-row).clamp(max=self.bound) for row in logprobs]

    def mle_step(self, real: Sequence[Line], lr: float) -> float:
        """A step of maximum likelihood, or of teacher forcing."""
        width = self.longest if self.config.fault_padding else 0
        rows = [[START, *line, END, *[END] * (width - len(line))] for line in real]
        return mle_step(self.generator, self.trainers["generator"], rows, lr)

    def discriminator_step(self, real: Sequence[Line], fakes: Sequence[Ids]) -> float:
        """Lower E_fake[S] − w E_real[S]. The side that is pushed up stops at the bound.

        The best D is in proportion to G − w·real. So with w = 1 and a good G, it models nothing.
        """
        sign, weight = -1.0 if self.config.fault_sign else 1.0, self.config.real_weight
        items = [([START, *line, END], -sign * weight / len(real)) for line in real]
        items += [([START, *self.shown(fake)], sign / len(fakes)) for fake in fakes]

        def loss(batch: Sequence[tuple[list[int], float]]) -> Tensor:
            rows, shares = zip(*batch, strict=True)
            keep = torch.tensor([len(row) - 1 for row in rows])
            rewards = -token_logprobs(self.discriminator, rows, keep.tolist())
            weights = (torch.tensor(shares) / keep).repeat_interleave(keep).to(rewards.device)
            return weights @ torch.where(weights < 0, rewards.clamp(max=self.bound), rewards)

        lr = self.config.discriminator_rate
        return self.trainers["discriminator"].step(items, lambda x: len(x[0]), loss, lr)

    def policy_gradient_step(self, fakes: Sequence[Ids], lr: float) -> None:
        """Lower −Σ R_t log G(y_t | y_<t)."""
        config = self.config
        if config.fault_no_gradient:
            return
        ahead = returns(self.rewards(fakes), config.gamma, config.baseline)
        scale = config.policy_weight / sum(map(len, fakes))
        items = []
        for fake, own in zip(fakes, ahead, strict=True):
            inputs, targets, weights = [START, *fake[:-1]], list(fake), own[-len(fake) :] * scale
            if config.fault_lag:  # each word is taught to follow itself
                targets, weights = inputs, torch.cat([weights.new_zeros(1), weights[:-1]])
            items.append((inputs, targets, weights))

        def loss(batch: Sequence[tuple[list[int], list[int], Tensor]]) -> Tensor:
            inputs, targets, weights = zip(*batch, strict=True)
            logits = next_logits(self.generator, inputs, [len(row) for row in inputs])
            wanted = torch.tensor([token for row in targets for token in row], device=logits.device)
            nll = cross_entropy(logits, wanted, reduction="none")
            return torch.cat(weights).to(logits.device) @ nll

        self.trainers["generator"].step(items, lambda item: len(item[0]), loss, lr)
