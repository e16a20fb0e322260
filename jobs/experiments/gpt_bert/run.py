import copy
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from jobs.data.corpora import shuffled
from jobs.errors import WorkbenchError
from jobs.experiments.course import Batches, Course, Phase, seed_of
from jobs.experiments.gpt_bert import faking, verdicts
from jobs.experiments.gpt_bert.rates import PASS
from jobs.experiments.gpt_bert.settings import GptBertSettings
from jobs.experiments.gpt_bert.trust import baselines, record_trust
from jobs.experiments.gpt_bert.windows import cases, mixed, usual_window, words_of
from jobs.experiments.job import Job
from jobs.experiments.tuning import Quality, load_generator, load_reinforcer, schedule
from jobs.lm.classifier import new_detector
from jobs.lm.reinforcing import Drift
from jobs.lm.scoring import continuation_table
from jobs.lm.training import Trainer, imitate
from jobs.ngrams import distinct
from plots.stats import rate

BLOCK = 512  # lines whose fakes are sampled together
TABLES = 3
TOO_SHORT = 0.25  # of the fakes, past which the rest say little about the generator


def run(settings: GptBertSettings, job: Job) -> None:
    job.progress(0, "loading")
    contest = Contest(settings, job)
    contest.course.follow(contest.phases())


class Pool(list[verdicts.Texts]):
    """The pairs that the detector is being trained on."""

    def state_dict(self) -> list[verdicts.Texts]:
        return list(self)

    def load_state_dict(self, state: list[verdicts.Texts]) -> None:
        self[:] = state


class Contest:
    def __init__(self, settings: GptBertSettings, job: Job) -> None:
        self.settings, self.job = settings, job
        self.training, self.tests = settings.cases({s: job.corpus(s) for s in settings.corpus})
        self.reinforcer = load_reinforcer(settings, job)
        self.generator = self.reinforcer.policy
        source, trust = job.model(settings.detector, classifier=True), settings.trust_remote_code
        self.detector = new_detector(source, job.device, self.seed("head"), trust)
        self.frozen = replace(self.detector, network=copy.deepcopy(self.detector.network))
        self.teacher = Trainer(self.detector.network, self.detector.pass_budget, weight_decay=0.01)
        self.tuned_on = {
            "none": [],
            "partial": self.training[: max(1, round(settings.tune_share * len(self.training)))],
            "full": self.training + self.tests,
        }[settings.regime]
        self.tuning_rows = [
            [*ids, min(self.generator.stop_ids)]
            for ids in self.generator.encode_plain([case.line for case in self.tuned_on])
        ]
        self.generator.check_fits(max(map(len, self.tuning_rows), default=1))
        self.known = {case.cut(case.line) for case in self.training + self.tuned_on}
        self.pool = Pool()
        parts = {
            "generator": self.reinforcer.trainer,
            "reference": self.reinforcer.reference.network,
            "detector": self.teacher,
            "frozen": self.frozen.network,
            "pool": self.pool,
        }
        self.course = Course(settings, job, parts)
        self.notes = self.course.notes

    def seed(self, *purpose: object) -> int:
        return seed_of(self.settings.seed, *purpose)

    def phases(self) -> list[Phase]:
        """A step's cost is about the number of texts that pass through a network in it."""
        settings, size = self.settings, self.settings.detector_batch
        epochs = settings.tune_epochs or (4 if settings.regime == "full" else 1)
        steps = epochs * -(-len(self.tuning_rows) // size)
        phases = [Phase("fine-tuning the generator", partial(self.tune, steps), steps, 5 * size)]
        for round_ in range(settings.rounds + 1):
            name, lines, epochs = "", len(self.training), settings.detector_epochs
            if round_:
                name, epochs = f"round {round_} of {settings.rounds}: ", 1
                lines = max(1, round(settings.refresh_share * lines))
                work = partial(self.evade, round_)
                cost = 7 * settings.batch * settings.samples * settings.accumulation
                phases.append(Phase(f"{name}training the generator", work, settings.steps, cost))
            blocks, steps = -(-lines // BLOCK), epochs * -(-lines // size)
            faking_, teaching = (
                partial(self.fake, round_, lines),
                partial(self.teach, round_, steps),
            )
            measuring = (6 if round_ else 40) * len(self.tests)
            phases += [
                Phase(f"{name}making fakes", faking_, blocks, 2 * lines / blocks),
                Phase(f"{name}training the detector", teaching, steps, 6 * size),
                Phase(f"{name}measuring", partial(self.measure, round_), cost=measuring),
            ]
        return phases

    def tune(self, steps: int, step: int) -> None:
        settings, trainer = self.settings, self.reinforcer.trainer
        rows = Batches(self.tuning_rows, settings.detector_batch, self.seed("tune"))[step]
        pace = schedule(settings, steps, settings.tune_rate).at(step)
        self.job.metric("tuning_loss", step + 1, imitate(self.generator, trainer, rows, pace))
        if step + 1 == steps:
            self.reinforcer.reference.network.load_state_dict(self.generator.network.state_dict())
            trainer.forget()

    def fake(self, round_: int, lines: int, block: int) -> None:
        if block == 0:
            self.pool.clear()
            self.teacher.forget()
        chosen = Batches(self.training, lines, self.seed("lines", round_))[0]
        own, seed = chosen[block * BLOCK :][:BLOCK], self.seed("fakes", round_, block)
        made = faking.pairs(self.generator, own, self.settings, seed)
        self.pool.extend((pair.real, pair.fake) for pair in self.whole(made))

    def whole(self, pairs: Sequence[faking.Pair]) -> list[faking.Pair]:
        if not (whole := [pair for pair in pairs if not pair.short]):
            raise WorkbenchError("every fake ends before the window does: set a smaller window")
        return whole

    def teach(self, round_: int, steps: int, step: int) -> None:
        settings, detector = self.settings, self.detector
        pairs = Batches(self.pool, settings.detector_batch, self.seed("teach", round_))[step]
        rows = detector.encode([text for pair in pairs for text in pair])
        items = sorted(zip(rows, [1, 0] * len(pairs), strict=True), key=lambda item: len(item[0]))

        def loss(batch: Sequence[tuple[list[int], int]]) -> Tensor:
            logits = detector.logits([row for row, _ in batch])
            labels = torch.tensor([label for _, label in batch], device=logits.device)
            return torch.nn.functional.cross_entropy(logits, labels, reduction="sum") / len(items)

        pace = schedule(settings, steps, settings.detector_rate).at(step)
        self.teacher.descend(items, lambda item: len(item[0]), loss, pace)

    def evade(self, round_: int, index: int) -> None:
        settings, step = self.settings, (round_ - 1) * self.settings.steps + index
        batch = Batches(self.training, settings.batch * settings.accumulation, self.seed("evade"))
        own = [case for case in batch[step] for _ in range(settings.samples)]
        pairs = faking.pairs(self.generator, own, settings, self.seed("evade", step))
        judged = zip(pairs, self.detector.scores([pair.fake for pair in pairs]), strict=True)
        scores = [0.0 if pair.short else score for pair, score in judged]
        pace = schedule(settings, settings.steps).at(index)
        self.reinforcer.step([pair.draw for pair in pairs], scores, pace, settings.accumulation)
        self.job.metric("training_evasion", step + 1, sum(s >= PASS for s in scores) / len(scores))

    def measure(self, round_: int, _: int) -> None:
        job = self.job
        made = faking.pairs(self.generator, self.tests, self.settings, self.seed("measure"))
        pairs = self.whole(made)
        if round_ == 0:
            self.frozen.network.load_state_dict(self.detector.network.state_dict())
        scores = {"frozen": verdicts.scored(self.frozen, pairs)}
        scores["retrained"] = verdicts.scored(self.detector, pairs) if round_ else scores["frozen"]
        rates = {
            which: verdicts.record_detector(job, round_, which, scores[which]) for which in scores
        }
        texts, n = [(pair.real, pair.fake) for pair in pairs], len(pairs)
        by_length = verdicts.length_only(self.detector, self.pool, texts)
        job.metric("accuracy", round_, by_length, 2 * n, detector="length-only")
        keyed = {str(key): pair for key, pair in enumerate(made, start=1) if not pair.short}
        numbers = verdicts.record_pairs(job, round_, keyed, scores, self.review(round_, made))
        for (key, pair), number in zip(list(keyed.items())[:TABLES], numbers, strict=False):
            table = continuation_table(self.generator, pair.draw.prompt, pair.draw.ids)
            job.tokens("fake", round_, key, table, number)
        passing = {which: sum(s >= PASS for s in scores[which][1]) / n for which in scores}
        if round_:
            job.summarise(
                **rate("evasion_after", passing["frozen"], n),
                **rate("evasion_retrained", passing["retrained"], n),
                retrained_accuracy=rates["retrained"]["detector_accuracy"],
            )
            self.course.keep("detector-retrained", round_, self.detector)
        else:
            job.summarise(
                **rates["frozen"],
                **rate("length_only_accuracy", by_length, 2 * n),
                **rate("evasion_before", passing["frozen"], n),
            )
            self.course.keep("detector", 0, self.frozen)
            self.course.keep("mle", 0, self.generator)
            self.test_trust(texts)
        self.course.keep("model", round_, self.generator)

    def review(self, round_: int, made: Sequence[faking.Pair]) -> list[dict[str, Any]]:
        """Record the fakes' fluency, diversity and recitation. Returns each one's own figures."""
        job, pairs = self.job, self.whole(made)
        drift = Drift.of([p.draw for p in pairs], self.reinforcer.reference if round_ else None)
        written = [p.fake.split()[len(words_of(p.case.prefix)) :] for p in pairs]
        quality = Quality(drift.perplexity, distinct(written, 2))
        recited = [pair.case.cut(pair.fake) in self.known for pair in pairs]
        short = 1 - len(pairs) / len(made)
        for name, value in (asdict(quality) | {"kl": drift.kl}).items():
            job.metric(name, round_, value)
        job.metric("recited", round_, sum(recited) / len(pairs), len(pairs))
        job.metric("short", round_, short, len(made))
        if short > TOO_SHORT:
            sentence = f"In round {round_}, {short:.0%} of fakes ended early and were left out"
            self.course.flag("short", sentence)
        start = Quality(**self.notes.setdefault("start", asdict(quality)))
        ratios = quality.against(start, self.course, f"in round {round_}")
        job.summarise(
            round=round_, **ratios, **rate("recited", sum(recited) / len(pairs), len(pairs))
        )
        return [
            {"recited": own, "tokens": len(pair.draw.ids), "base_logprob": logprob}
            for pair, own, logprob in zip(pairs, recited, drift.logprobs, strict=True)
        ]

    def test_trust(self, texts: Sequence[verdicts.Texts]) -> None:
        settings, other = self.settings, []
        if settings.other_corpus:
            lines = shuffled(self.job.corpus(settings.other_corpus))
            # Cut as the detector's own text is, or to what this corpus can fill.
            window = min(self.tests[0].window, usual_window(lines))
            found = mixed([cases(lines, 0, window)], len(texts))
            other = [case.cut(case.line) for case in found]
        base = (
            self.reinforcer.reference if not self.tuned_on else load_generator(settings, self.job)
        )
        scorers = {"detector": self.frozen.scores, **baselines(base)}
        real, fake = zip(*texts, strict=True)
        record_trust(self.job, scorers, real, fake, other, settings.q, self.seed("perturb"))
