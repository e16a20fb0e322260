"""A baseline that reads nothing but a text's length."""

from bisect import bisect_right
from collections.abc import Callable, Sequence

from jobs.detectors.roc import accuracy
from jobs.detectors.trained import Texts
from jobs.lm.classifier import Classifier


def length_rule(real: Sequence[int], fake: Sequence[int]) -> Callable[[int], float]:
    """The best classifier that only compares a length with a threshold, as a scorer."""
    real, fake = sorted(real), sorted(fake)

    def lead(edge: int) -> float:
        return bisect_right(real, edge) / len(real) - bisect_right(fake, edge) / len(fake)

    edge = max(sorted({*real, *fake}), key=lambda edge: abs(lead(edge)))
    short_is_real = lead(edge) >= 0
    return lambda length: float((length <= edge) == short_is_real)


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
