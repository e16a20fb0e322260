"""Recording how a round's generator and detectors do on the held-out lines."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from jobs.data.corpora import shuffled
from jobs.detectors.length import length_only
from jobs.detectors.roc import PASS, Threshold, accuracy, auroc, auroc_metric
from jobs.detectors.trained import Texts
from jobs.detectors.zero_shot import baselines
from jobs.experiments.gpt_bert import generation
from jobs.experiments.gpt_bert.generation import Pair
from jobs.experiments.gpt_bert.robustness import record_robustness
from jobs.experiments.gpt_bert.settings import GptBertSettings
from jobs.experiments.gpt_bert.windows import Case, cases, mixed, usual_window, words_of
from jobs.experiments.job import Job
from jobs.experiments.tuning import Quality, load_generator
from jobs.lm.classifier import Classifier
from jobs.lm.scoring import continuation_table
from jobs.ngrams import distinct
from jobs.training.loop import TrainLoop, seed_of
from jobs.training.rloo import KLStats, Rloo
from plots.stats import rate

Scores = tuple[list[float], list[float]]  # of the real texts, and of the fakes

FALSE_POSITIVES = (1, 5)  # percent
TABLES = 3
TOO_SHORT = 0.25  # of the fakes, past which the rest say little about the generator


@dataclass
class Metrics:
    settings: GptBertSettings
    job: Job
    loop: TrainLoop
    rloo: Rloo
    detector: Classifier
    frozen: Classifier  # the detector as it was in round 0
    tests: Sequence[Case]
    tuned_on: Sequence[Case]
    known: set[str]  # the texts that a fake could recite

    def evaluate(self, round_: int, pool: Sequence[Texts]) -> None:
        job = self.job
        made = generation.pairs(
            self.rloo.policy, self.tests, self.settings, seed_of(self.settings.seed, "measure")
        )
        pairs = generation.full_length(made)
        if round_ == 0:
            self.frozen.network.load_state_dict(self.detector.network.state_dict())
        scores = {"frozen": scored(self.frozen, pairs)}
        scores["retrained"] = scored(self.detector, pairs) if round_ else scores["frozen"]
        rates = {which: record_detector(job, round_, which, scores[which]) for which in scores}
        texts, n = [(pair.real, pair.fake) for pair in pairs], len(pairs)
        by_length = length_only(self.detector, pool, texts)
        job.metric("accuracy", round_, by_length, 2 * n, detector="length-only")
        keyed = {str(key): pair for key, pair in enumerate(made, start=1) if not pair.short}
        numbers = record_pairs(job, round_, keyed, scores, self.record_quality(round_, made))
        for (key, pair), number in zip(list(keyed.items())[:TABLES], numbers, strict=False):
            table = continuation_table(self.rloo.policy, pair.rollout.prompt, pair.rollout.ids)
            job.tokens("fake", round_, key, table, number)
        passing = {which: sum(s >= PASS for s in scores[which][1]) / n for which in scores}
        if round_:
            job.summarise(
                **rate("evasion_after", passing["frozen"], n),
                **rate("evasion_retrained", passing["retrained"], n),
                retrained_accuracy=rates["retrained"]["detector_accuracy"],
            )
            self.loop.keep("detector-retrained", round_, self.detector)
        else:
            job.summarise(
                **rates["frozen"],
                **rate("length_only_accuracy", by_length, 2 * n),
                **rate("evasion_before", passing["frozen"], n),
            )
            self.loop.keep("detector", 0, self.frozen)
            self.loop.keep("mle", 0, self.rloo.policy)
            self.test_robustness(texts)
        self.loop.keep("model", round_, self.rloo.policy)

    def record_quality(self, round_: int, made: Sequence[Pair]) -> list[dict[str, Any]]:
        """Record the fakes' fluency, diversity and recitation. Returns each one's own figures."""
        job, pairs = self.job, generation.full_length(made)
        stats = KLStats.of([p.rollout for p in pairs], self.rloo.reference if round_ else None)
        written = [p.fake.split()[len(words_of(p.case.prefix)) :] for p in pairs]
        quality = Quality(stats.perplexity, distinct(written, 2))
        recited = [pair.case.cut(pair.fake) in self.known for pair in pairs]
        short = 1 - len(pairs) / len(made)
        for name, value in (asdict(quality) | {"kl": stats.kl}).items():
            job.metric(name, round_, value)
        job.metric("recited", round_, sum(recited) / len(pairs), len(pairs))
        job.metric("short", round_, short, len(made))
        if short > TOO_SHORT:
            sentence = f"In round {round_}, {short:.0%} of fakes ended early and were left out"
            self.loop.flag("short", sentence)
        start = Quality(**self.loop.notes.setdefault("start", asdict(quality)))
        ratios = quality.against(start, self.loop, f"in round {round_}")
        job.summarise(
            round=round_, **ratios, **rate("recited", sum(recited) / len(pairs), len(pairs))
        )
        return [
            {"recited": own, "tokens": len(pair.rollout.ids), "base_logprob": logprob}
            for pair, own, logprob in zip(pairs, recited, stats.logprobs, strict=True)
        ]

    def test_robustness(self, texts: Sequence[Texts]) -> None:
        settings, other = self.settings, []
        if settings.other_corpus:
            lines = shuffled(self.job.corpus(settings.other_corpus))
            # Cut as the detector's own text is, or to what this corpus can fill.
            window = min(self.tests[0].window, usual_window(lines))
            found = mixed([cases(lines, 0, window)], len(texts))
            other = [case.cut(case.line) for case in found]
        base = self.rloo.reference if not self.tuned_on else load_generator(settings, self.job)
        scorers = {"detector": self.frozen.scores, **baselines(base)}
        real, fake = zip(*texts, strict=True)
        record_robustness(
            self.job, scorers, real, fake, other, settings.q, seed_of(settings.seed, "perturb")
        )


def scored(detector: Classifier, pairs: Sequence[Pair]) -> Scores:
    return detector.scores([p.real for p in pairs]), detector.scores([p.fake for p in pairs])


def record_detector(job: Job, round_: int, which: str, scores: Scores) -> dict[str, Any]:
    """One detector's rates. Returns them as a summary has them."""
    real, fake = scores
    n, passing = len(fake), sum(score >= PASS for score in fake) / len(fake)
    job.metric("accuracy", round_, accuracy(real, fake), 2 * n, detector=which)
    job.metric("auroc", round_, **auroc_metric(real, fake), detector=which)
    job.metric("evasion", round_, passing, n, detector=which)
    summary = rate("detector_accuracy", accuracy(real, fake), 2 * n) | {"auroc": auroc(real, fake)}
    for percent in FALSE_POSITIVES:
        threshold = Threshold.at_fpr(percent / 100, real)
        dims: dict[str, Any] = {"detector": which, "at": percent}
        job.metric("detection", round_, threshold.rate(fake), n, **dims)
        job.metric("false_positives", round_, threshold.rate(real), n, **dims)
        summary[f"detection_at_{percent}"] = threshold.rate(fake)
        summary[f"false_positives_at_{percent}"] = threshold.rate(real)
    return summary


def record_pairs(
    job: Job,
    round_: int,
    pairs: Mapping[str, Pair],
    scores: Mapping[str, Scores],
    about: Sequence[Mapping[str, Any]],
) -> list[int]:
    """The paper's Table 5: each fake under the real line. Returns the fakes' sample numbers."""
    numbers = []
    for index, (key, pair) in enumerate(pairs.items()):
        prefix, parent = " ".join(words_of(pair.case.prefix)), None
        for side, (role, text) in enumerate((("real", pair.real), ("fake", pair.fake))):
            frozen, retrained = (scores[which][side][index] for which in ("frozen", "retrained"))
            parent = job.sample(
                role,
                round_,
                key,
                prefix if text.startswith(prefix) else "",
                text.removeprefix(prefix),
                parent,
                score=frozen,
                passes=frozen >= PASS,
                retrained_score=retrained,
                **(about[index] if side else {}),
            )
        numbers.append(parent or 0)
    return numbers
