"""What is measured of a generator after each round."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean
from typing import Any

import torch

from jobs.experiments.dpgan.settings import DpganSettings
from jobs.experiments.job import Job
from jobs.experiments.tuning import COLLAPSE
from jobs.lm.likelihood import next_logits, read_rows
from jobs.lm.model import LanguageModel
from jobs.lm.plain import Ids
from jobs.lm.scoring import continuation_table, token_table
from jobs.lm.word_models import END, SPECIAL, START, UNKNOWN, Line
from jobs.ngrams import ORDERS, Bleu, distinct
from jobs.training.dpgan import Dpgan
from jobs.training.loop import TrainLoop, seed_of
from plots.stats import rate

SELF_BLEU = 200  # samples, each against all those that are not among them
LIKELIEST = 5
STORED, TABLES = 100, 3  # samples, and tables of their rewards, in each round
TOLERANCE = 0.9  # of the BLEU-2 before the rounds, which the best generator must keep
REPETITION = 0.1  # a rise in the share of words that repeat the one before


def words_of(row: Ids) -> Line:
    return tuple(row[:-1] if row[-1] == END else row)


class TextMetrics:
    def __init__(self, training: Sequence[Line], held_out: Sequence[Line]) -> None:
        self.training, self.held_out, self.known = training, held_out, set(training)
        # One unknown word is no match for another.
        self.bleu = Bleu([[-1 if w == UNKNOWN else w for w in line] for line in held_out])
        self._openings: dict[int, Line] = {}

    def of_samples(self, lines: Sequence[Line]) -> dict[str, float]:
        few = min(SELF_BLEU, len(lines) // 2)
        alike = Bleu(lines[few:]).mean(lines[:few])
        pairs = [pair for line in lines for pair in pairwise(line)]
        return {
            **{f"bleu{n}": v for n, v in zip(ORDERS, self.bleu.mean(lines), strict=True)},
            **{f"self_bleu{n}": v for n, v in zip(ORDERS, alike, strict=True)},
            **{f"distinct{n}": distinct(lines, n) for n in (1, 2, 3)},
            "copied": sum(line in self.known for line in lines) / len(lines),
            "repeats": sum(first == second for first, second in pairs) / max(1, len(pairs)),
            "length": sum(map(len, lines)) / len(lines),
        }

    def nll(self, generator: LanguageModel, lines: int) -> float:
        """The mean over the real tokens of held-out lines, end tokens included and padding not."""
        rows = [[START, *line, END] for line in self.held_out[:lines]]
        return -torch.cat(read_rows(generator, rows, [len(row) - 1 for row in rows])).mean().item()

    def opening(self, position: int) -> Line:
        """The commonest words before that position, or as many as any line has."""
        if position not in self._openings:
            words = min(position - 1, max(map(len, self.training)))
            counts = Counter(line[:words] for line in self.training if len(line) >= words)
            self._openings[position] = counts.most_common(1)[0][0]
        return self._openings[position]

    @torch.no_grad()
    def likeliest(self, generator: LanguageModel, position: int) -> list[dict[str, Any]]:
        """The token table of the commonest opening, and of the likeliest word after it."""
        row = [START, *self.opening(position)]
        logits = next_logits(generator, [row], [len(row)])
        return token_table(generator, logits, [*row[1:], int(logits[-1].argmax())], LIKELIEST)


class Metrics:
    """Records each epoch and round of a run."""

    def __init__(
        self, settings: DpganSettings, job: Job, loop: TrainLoop, gan: Dpgan, text: TextMetrics
    ) -> None:
        self.settings, self.job, self.loop, self.gan, self.text = settings, job, loop, gan, text
        self.notes = loop.notes

    def record_epoch(self, epoch: int, training_nll: float) -> None:
        self.job.metric("mle_nll", epoch, training_nll, on="training")
        nll = self.text.nll(self.gan.generator, self.settings.eval_samples)
        self.job.metric("mle_nll", epoch, nll, on="held-out")

    def record_round(self, round_: int) -> None:
        settings, job, generator = self.settings, self.job, self.gan.generator
        # One seed for all rounds, so that a change in a measure is a change in the generator.
        rows = self.gan.sample(settings.eval_samples, seed_of(settings.seed, "measure"))
        values = self.text.of_samples([words_of(row) for row in rows])
        values["nll"] = self.text.nll(generator, settings.eval_samples)
        values["reward"] = self.record_samples(round_, rows[:STORED])
        for name, value in values.items():
            job.metric(name, round_, value, len(rows) if name == "copied" else None)
        table = self.text.likeliest(generator, settings.position)
        job.tokens("likeliest", round_, f"position {len(table)}", table)
        for alternative in table[-1]["alternatives"]:
            job.metric(
                "likeliest", round_, math.exp(alternative["logprob"]), token=alternative["token"]
            )
        second = self.text.likeliest(generator, 2)[-1]
        job.summarise(
            **values | rate("copied", values["copied"], len(rows)),
            round=round_,
            position2_token=second["token"],
            position2_probability=math.exp(second["logprob"]),
        )
        self.check_collapse(round_, values)

    def record_samples(self, round_: int, rows: list[list[int]]) -> float:
        """Returns their mean reward."""
        gan, rewards = self.gan, self.gan.rewards(rows)
        for index, (row, own) in enumerate(zip(rows, rewards, strict=True)):
            key, line = str(index + 1), words_of(row)
            text = " ".join(gan.generator.tokenizer.convert_ids_to_tokens(list(line)))
            number = self.job.sample(
                "sample",
                round_,
                key,
                "",
                text,
                reward=own.mean().item(),
                bleu2=self.text.bleu.of(line)[0],
                copied=line in self.text.known,
            )
            if index < TABLES:
                table = continuation_table(gan.generator, [START], row)
                if len(own) > len(row):  # the generator is given its start token, and is sure of it
                    start = {"token": SPECIAL["bos_token"], "logprob": 0.0, "rank": 1}
                    table.insert(0, start | {"alternatives": []})
                table = [at | {"reward": r} for at, r in zip(table, own.tolist(), strict=True)]
                self.job.tokens("rewards", round_, key, table, number)
        return fmean(own.mean().item() for own in rewards)

    def check_collapse(self, round_: int, now: dict[str, float]) -> None:
        """Flag a collapse as it starts, and keep the most diverse generator that is still good."""
        if round_ == 0:
            self.notes.update(mle=now, best=-1.0)
            self.job.summarise(bleu2_mle=now["bleu2"], distinct2_mle=now["distinct2"])
            self.loop.keep("mle", 0, self.gan.generator)
        mle = self.notes["mle"]
        signs = {
            f"{now['repeats']:.0%} of words repeat the one before": (
                now["repeats"] > mle["repeats"] + REPETITION
            ),
            f"distinct bigrams fell from {mle['distinct2']:.2f} to {now['distinct2']:.2f}": (
                now["distinct2"] < COLLAPSE * mle["distinct2"]
            ),
            f"BLEU-2 fell from {mle['bleu2']:.2f} to {now['bleu2']:.2f}": (
                now["bleu2"] < COLLAPSE * mle["bleu2"]
            ),
        }
        if seen := [sign for sign, shows in signs.items() if shows]:
            self.job.summarise(collapse_round=self.notes.setdefault("collapse", round_))
            self.loop.flag("collapse", f"Collapse from round {round_}: {seen[0]}")
        elif now["bleu2"] >= TOLERANCE * mle["bleu2"] and now["distinct2"] > self.notes["best"]:
            self.notes["best"] = now["distinct2"]
            self.job.summarise(best_round=round_)
            self.loop.keep("model", round_, self.gan.generator)
