"""The generator, the discriminator, and each one's step. Every published fault is marked here."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from jobs.experiments.dpgan.networks import END, START, Line
from jobs.experiments.dpgan.settings import DpganSettings
from jobs.lm.branches import Ids
from jobs.lm.likelihood import next_logits, read_rows, token_logprobs
from jobs.lm.model import LanguageModel
from jobs.lm.sampling import sample
from jobs.lm.training import Trainer, imitate

CLIP = 5.0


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


class Gan:
    """A row is a line as the models see it: its words, then the end token if it has ended."""

    def __init__(
        self,
        generator: LanguageModel,
        discriminator: LanguageModel,
        settings: DpganSettings,
        longest: int,
    ) -> None:
        self.generator, self.discriminator, self.settings = generator, discriminator, settings
        self.longest = longest
        self.bound = math.log(len(generator.tokenizer)) if settings.bound_rewards else math.inf
        self.trainers = {
            name: Trainer(model.network, model.logit_budget, "adam", clip=CLIP)
            for name, model in (("generator", generator), ("discriminator", discriminator))
        }

    def write(self, count: int, seed: int) -> list[list[int]]:
        """Rows sampled from the generator."""
        draws = sample(self.generator, [[START]] * count, self.longest + 1, seed)
        return [draw.ids for draw in draws]

    @torch.no_grad()
    def fakes(self, real: Sequence[Line], seed: int) -> list[list[int]]:
        """As many rows as there are real lines, for either model to learn from."""
        if not self.settings.fault_argmax:
            return self.write(len(real), seed)
        rows, size = [], self.settings.lines_in_step
        for start in range(0, len(real), size):
            prefixes = [[START, *line] for line in real[start : start + size]]
            keep = [len(prefix) for prefix in prefixes]
            best = next_logits(self.generator, prefixes, keep).argmax(dim=1).cpu()
            rows += [row.tolist() for row in best.split(keep)]
        return [row[: row.index(END) + 1] if END in row else row for row in rows]

    def shown(self, fake: Ids) -> list[int]:
        """A fake as the discriminator gets it."""
        return [START, *fake] if self.settings.fault_start_token else list(fake)

    def rewards(self, fakes: Sequence[Ids]) -> list[Tensor]:
        """r_t = −log D(y_t | y_<t), for each token that the discriminator is shown."""
        rows = [[START, *self.shown(fake)] for fake in fakes]
        logprobs = read_rows(self.discriminator, rows, [len(row) - 1 for row in rows])
        return [(-row).clamp(max=self.bound) for row in logprobs]

    def imitate(self, real: Sequence[Line], rate: float) -> float:
        """A step of maximum likelihood, or of teacher forcing."""
        width = self.longest if self.settings.fault_padding else 0
        rows = [[START, *line, END, *[END] * (width - len(line))] for line in real]
        return imitate(self.generator, self.trainers["generator"], rows, rate)

    def discriminate(self, real: Sequence[Line], fakes: Sequence[Ids]) -> float:
        """Lower E_fake[S] − w E_real[S]. The side that is pushed up stops at the bound.

        The best D is in proportion to G − w·real. So with w = 1 and a good G, it models nothing.
        """
        sign, weight = -1.0 if self.settings.fault_sign else 1.0, self.settings.real_weight
        items = [([START, *line, END], -sign * weight / len(real)) for line in real]
        items += [([START, *self.shown(fake)], sign / len(fakes)) for fake in fakes]

        def loss(batch: Sequence[tuple[list[int], float]]) -> Tensor:
            rows, shares = zip(*batch, strict=True)
            keep = torch.tensor([len(row) - 1 for row in rows])
            rewards = -token_logprobs(self.discriminator, rows, keep.tolist())
            weights = (torch.tensor(shares) / keep).repeat_interleave(keep).to(rewards.device)
            return weights @ torch.where(weights < 0, rewards.clamp(max=self.bound), rewards)

        rate = self.settings.discriminator_rate
        return self.trainers["discriminator"].descend(items, lambda x: len(x[0]), loss, rate)

    def reinforce(self, fakes: Sequence[Ids], rate: float) -> None:
        """Lower −Σ R_t log G(y_t | y_<t)."""
        settings = self.settings
        if settings.fault_no_gradient:
            return
        ahead = returns(self.rewards(fakes), settings.gamma, settings.baseline)
        scale = settings.policy_weight / sum(map(len, fakes))
        items = []
        for fake, own in zip(fakes, ahead, strict=True):
            inputs, targets, weights = [START, *fake[:-1]], list(fake), own[-len(fake) :] * scale
            if settings.fault_lag:  # each word is taught to follow itself
                targets, weights = inputs, torch.cat([weights.new_zeros(1), weights[:-1]])
            items.append((inputs, targets, weights))

        def loss(batch: Sequence[tuple[list[int], list[int], Tensor]]) -> Tensor:
            inputs, targets, weights = zip(*batch, strict=True)
            logits = next_logits(self.generator, inputs, [len(row) for row in inputs])
            wanted = torch.tensor([token for row in targets for token in row], device=logits.device)
            surprise = cross_entropy(logits, wanted, reduction="none")
            return torch.cat(weights).to(logits.device) @ surprise

        self.trainers["generator"].descend(items, lambda item: len(item[0]), loss, rate)
