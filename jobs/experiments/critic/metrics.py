"""What is recorded of the generator: before, during and after tuning."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from statistics import fmean

from jobs.data.corpora import opening, shuffled
from jobs.experiments.critic.rollouts import Sampler
from jobs.experiments.critic.settings import CriticSettings
from jobs.experiments.job import Job
from jobs.experiments.tuning import COLLAPSE, Quality
from jobs.lm.scoring import continuation_table
from jobs.ngrams import distinct
from jobs.training.loop import TrainLoop, seed_of
from jobs.training.rloo import KLStats
from plots.stats import rate

TESTS = {"held-out": "", "unseen": "eval_"}  # each with what its summary's keys start with
INTERIM, TABLES = 32, 3  # samples stored between the first and last measurements; token tables


class Metrics:
    def __init__(
        self,
        settings: CriticSettings,
        job: Job,
        loop: TrainLoop,
        sampler: Sampler,
        held_out: Sequence[str],
    ) -> None:
        self.settings, self.job, self.loop, self.sampler = settings, job, loop, sampler
        self.notes = loop.notes
        unseen = shuffled(job.corpus(settings.eval_corpus))
        self.tests = {
            on: [opening(line, settings.prefix_words) for line in lines[: settings.eval_samples]]
            for on, lines in zip(TESTS, (held_out, unseen), strict=True)
        }

    def record_training(self, step: int) -> None:
        scores, labels, kls = zip(*self.notes.pop("recent"), strict=True)
        negative = labels.count("negative") / len(labels)
        self.job.metric("training_negative", step, negative, len(labels))
        self.job.metric("score", step, fmean(scores), on="training")
        self.job.metric("kl", step, fmean(kls), on="training")
        self.notes.setdefault("scores", []).append(fmean(scores))

    def evaluate(self, step: int, role: str) -> None:
        for on, prompts in self.tests.items():
            # One seed for every measurement, so that a pair differs only where the models do.
            rollouts, texts, scores, labels = self.sampler(prompts, seed_of(self.settings.seed, on))
            stats = KLStats.of(rollouts, None if role == "base" else self.sampler.rloo.reference)
            quality = Quality(stats.perplexity, distinct([x.lower().split() for x in texts], 2))
            start = self.notes.setdefault(on, {"quality": asdict(quality), "sample": None})
            for index in range(min(INTERIM, len(rollouts)) if role == "interim" else len(rollouts)):
                key, rollout = f"{on} {index + 1}", rollouts[index]
                number = self.job.sample(
                    role,
                    step,
                    key,
                    prompts[index],
                    texts[index],
                    parent=None if role == "base" else start["sample"] + index,
                    on=on,
                    label=labels[index],
                    score=scores[index],
                    tokens=len(rollout.ids),
                    base_logprob=stats.logprobs[index],
                )
                if start["sample"] is None:
                    start["sample"] = number
                if index < TABLES:
                    table = continuation_table(
                        self.sampler.rloo.policy, rollout.prompt, rollout.ids
                    )
                    self.job.tokens("sample", step, key, table, number)
            for name, value in (asdict(quality) | {"kl": stats.kl, "score": fmean(scores)}).items():
                self.job.metric(name, step, value, on=on)
            self.record_sentiment(step, role, on, labels)
            self.record_length(step, on, texts)
            if role != "base":
                ratios = quality.against(Quality(**start["quality"]), self.loop, f"by step {step}")
                self.job.summarise(**{TESTS[on] + name: value for name, value in ratios.items()})

    def record_length(self, step: int, on: str, texts: Sequence[str]) -> None:
        """Line breaks and early ends flatter both perplexity and diversity."""
        words = fmean(len(text.split()) for text in texts)
        self.job.metric("words", step, words, on=on)
        if words < COLLAPSE * (start := self.notes[on].setdefault("words", words)):
            sentence = f"By step {step}, samples shrank from {start:.1f} words to {words:.1f}"
            self.loop.flag("length", sentence)

    def record_sentiment(self, step: int, role: str, on: str, labels: Sequence[str]) -> None:
        counts, n = Counter(labels), len(labels)
        self.job.metric("negative", step, counts["negative"] / n, n, on=on)
        if role != "interim":
            for label in sorted(set(self.sampler.critic.meanings)):
                self.job.metric(
                    "sentiment", step, counts[label] / n, n, on=on, model=role, label=label
                )
            name = f"{TESTS[on]}negative_{'before' if role == 'base' else 'after'}"
            self.job.summarise(**rate(name, counts["negative"] / n, n))
