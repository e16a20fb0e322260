"""Recording how a round's generator and detectors do on the held-out lines."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jobs.experiments.gpt_bert.faking import Pair
from jobs.experiments.gpt_bert.rates import PASS, Alarm, accuracy, auroc, length_rule
from jobs.experiments.gpt_bert.windows import words_of
from jobs.experiments.job import Job
from jobs.lm.classifier import Classifier
from plots.stats import rate

Scores = tuple[list[float], list[float]]  # of the real texts, and of the fakes
Texts = tuple[str, str]  # a real text and its fake

FALSE_POSITIVES = (1, 5)  # percent


def scored(detector: Classifier, pairs: Sequence[Pair]) -> Scores:
    return detector.scores([p.real for p in pairs]), detector.scores([p.fake for p in pairs])


def length_only(detector: Classifier, training: Sequence[Texts], tests: Sequence[Texts]) -> float:
    """What length alone scores, in words or in the detector's tokens, whichever fits training."""
    counters: list[Callable[[Sequence[str]], list[int]]] = [
        lambda texts: [len(text.split()) for text in texts],
        lambda texts: [len(row) for row in detector.encode(texts)],
    ]
    results = []
    for count in counters:
        seen, unseen = ([count(side) for side in zip(*x, strict=True)] for x in (training, tests))
        rule = length_rule(*seen)
        results.append([accuracy(*(list(map(rule, side)) for side in x)) for x in (seen, unseen)])
    return max(results, key=lambda both: both[0])[1]


def record_detector(job: Job, round_: int, which: str, scores: Scores) -> dict[str, Any]:
    """One detector's rates. Returns them as a summary has them."""
    real, fake = scores
    n, passing = len(fake), sum(score >= PASS for score in fake) / len(fake)
    job.metric("accuracy", round_, accuracy(real, fake), 2 * n, detector=which)
    job.metric("auroc", round_, auroc(real, fake), detector=which)
    job.metric("evasion", round_, passing, n, detector=which)
    summary = rate("detector_accuracy", accuracy(real, fake), 2 * n) | {"auroc": auroc(real, fake)}
    for percent in FALSE_POSITIVES:
        alarm = Alarm.allowing(percent / 100, real)
        dims: dict[str, Any] = {"detector": which, "at": percent}
        job.metric("detection", round_, alarm.rate(fake), n, **dims)
        job.metric("false_positives", round_, alarm.rate(real), n, **dims)
        summary[f"detection_at_{percent}"] = alarm.rate(fake)
        summary[f"false_positives_at_{percent}"] = alarm.rate(real)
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
