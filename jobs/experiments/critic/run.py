import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from statistics import fmean

from jobs.data.corpora import opening, shuffled
from jobs.experiments.course import Batches, Course, Phase, seed_of
from jobs.experiments.critic.settings import CriticSettings
from jobs.experiments.job import Job
from jobs.experiments.tuning import COLLAPSE, Quality, load_reinforcer, schedule
from jobs.lm.classifier import load_classifier
from jobs.lm.reinforcing import Drift, ranked
from jobs.lm.sampling import Draw, sample
from jobs.lm.scoring import continuation_table
from jobs.ngrams import distinct
from plots.stats import rate

log = logging.getLogger(__name__)

TESTS = {"held-out": "", "unseen": "eval_"}  # each with what its summary's keys start with
SPAN = 5  # steps in each point of the training curves
INTERIM, TABLES = 32, 3  # samples stored between the first and last measurements; token tables


def run(settings: CriticSettings, job: Job) -> None:
    job.progress(0, "loading")
    tuning = Tuning(settings, job)
    tuning.course.follow(tuning.phases())


class Tuning:
    def __init__(self, settings: CriticSettings, job: Job) -> None:
        self.settings, self.job = settings, job
        source, trust = job.model(settings.critic, classifier=True), settings.trust_remote_code
        self.critic = load_classifier(source, job.device, "float32", settings.labels, trust)
        self.reinforcer = load_reinforcer(settings, job)
        self.reinforcer.kl_target = settings.kl_target * settings.max_new_tokens
        self.policy = self.reinforcer.policy
        training, held_out = settings.split(job.corpus(settings.corpus))
        unseen = shuffled(job.corpus(settings.eval_corpus))
        self.tests = {
            on: [opening(line, settings.prefix_words) for line in lines[: settings.eval_samples]]
            for on, lines in zip(TESTS, (held_out, unseen), strict=True)
        }
        self.batches = Batches(training, settings.batch * settings.accumulation, settings.seed)
        self.course = Course(settings, job, {"policy": self.reinforcer.trainer})
        self.notes = self.course.notes

    def phases(self) -> list[Phase]:
        settings = self.settings
        measuring = sum(map(len, self.tests.values())) / (2 * self.batches.size * settings.samples)
        return [
            Phase("measuring the base model", lambda _: self.measure(0, "base"), cost=measuring),
            Phase("tuning", self.train, settings.steps, 1 + measuring / settings.eval_every),
            Phase("measuring the tuned model", lambda _: self.conclude(), cost=measuring),
        ]

    def write(self, prompts: Sequence[str], seed: int) -> tuple[list[Draw], list[str]]:
        settings, rows = self.settings, self.policy.encode_plain(prompts)
        draws = sample(self.policy, rows, settings.max_new_tokens, seed, settings.top_k)
        return draws, self.policy.decode_continuations([draw.ids for draw in draws])

    def judge(self, prompts: Sequence[str], texts: Sequence[str]) -> tuple[list[float], list[str]]:
        chances = self.critic.probabilities(list(map(str.__add__, prompts, texts)))
        labels = [self.critic.meanings[index] for index in chances.argmax(dim=1).tolist()]
        return self.critic.worth(chances), labels

    def train(self, index: int) -> None:
        settings, notes, step = self.settings, self.notes, index + 1
        if notes.get("stopped"):
            return
        lines = self.batches[index]
        prompts = [
            opening(x, settings.prefix_words) for x in lines for _ in range(settings.samples)
        ]
        draws, texts = self.write(prompts, seed_of(settings.seed, "train", step))
        scores, labels = self.judge(prompts, texts)
        pace = schedule(settings, settings.steps).at(index)
        rewards = ranked(scores) if settings.reward == "rank" else scores
        drift = self.reinforcer.step(draws, rewards, pace, settings.accumulation)
        notes.update(step=step, samples=notes.get("samples", 0) + len(draws))
        notes.setdefault("recent", []).extend(zip(scores, labels, drift.kls, strict=True))
        if step % SPAN == 0 or step % settings.eval_every == 0 or step == settings.steps:
            self.record_span(step)
        if step % settings.eval_every == 0 and step < settings.steps and not self.stalled():
            self.measure(step, "interim")

    def record_span(self, step: int) -> None:
        scores, labels, kls = zip(*self.notes.pop("recent"), strict=True)
        negative = labels.count("negative") / len(labels)
        self.job.metric("training_negative", step, negative, len(labels))
        self.job.metric("score", step, fmean(scores), on="training")
        self.job.metric("kl", step, fmean(kls), on="training")
        self.notes.setdefault("scores", []).append(fmean(scores))

    def stalled(self) -> bool:
        """Early stopping reads the training score, so the held-out lines decide nothing."""
        notes, patience = self.notes, self.settings.patience
        spans = notes.setdefault("spans", [])
        spans.append(fmean(notes.pop("scores")))
        if patience and len(spans) - 1 - spans.index(max(spans)) >= patience:
            log.info("Stopped early at step %d: the score no longer rises", notes["step"])
            notes["stopped"] = True
        return bool(notes.get("stopped"))

    def conclude(self) -> None:
        self.measure(self.notes["step"], "tuned")
        self.job.summarise(steps=self.notes["step"], samples=self.notes["samples"])
        self.course.keep("model", self.notes["step"], self.policy)

    def measure(self, step: int, role: str) -> None:
        for on, prompts in self.tests.items():
            # One seed for every measurement, so that a pair differs only where the models do.
            draws, texts = self.write(prompts, seed_of(self.settings.seed, on))
            scores, labels = self.judge(prompts, texts)
            drift = Drift.of(draws, None if role == "base" else self.reinforcer.reference)
            quality = Quality(drift.perplexity, distinct([x.lower().split() for x in texts], 2))
            start = self.notes.setdefault(on, {"quality": asdict(quality), "sample": None})
            for index in range(min(INTERIM, len(draws)) if role == "interim" else len(draws)):
                key, draw = f"{on} {index + 1}", draws[index]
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
                    tokens=len(draw.ids),
                    base_logprob=drift.logprobs[index],
                )
                if start["sample"] is None:
                    start["sample"] = number
                if index < TABLES:
                    table = continuation_table(self.policy, draw.prompt, draw.ids)
                    self.job.tokens("sample", step, key, table, number)
            for name, value in (asdict(quality) | {"kl": drift.kl, "score": fmean(scores)}).items():
                self.job.metric(name, step, value, on=on)
            self.record_sentiment(step, role, on, labels)
            self.record_length(step, on, texts)
            if role != "base":
                ratios = quality.against(
                    Quality(**start["quality"]), self.course, f"by step {step}"
                )
                self.job.summarise(**{TESTS[on] + name: value for name, value in ratios.items()})

    def record_length(self, step: int, on: str, texts: Sequence[str]) -> None:
        """Line breaks and early ends flatter both perplexity and diversity."""
        words = fmean(len(text.split()) for text in texts)
        self.job.metric("words", step, words, on=on)
        if words < COLLAPSE * (start := self.notes[on].setdefault("words", words)):
            sentence = f"By step {step}, samples shrank from {start:.1f} words to {words:.1f}"
            self.course.flag("length", sentence)

    def record_sentiment(self, step: int, role: str, on: str, labels: Sequence[str]) -> None:
        counts, n = Counter(labels), len(labels)
        self.job.metric("negative", step, counts["negative"] / n, n, on=on)
        if role != "interim":
            for label in sorted(set(self.critic.meanings)):
                self.job.metric(
                    "sentiment", step, counts[label] / n, n, on=on, model=role, label=label
                )
            name = f"{TESTS[on]}negative_{'before' if role == 'base' else 'after'}"
            self.job.summarise(**rate(name, counts["negative"] / n, n))
