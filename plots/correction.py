"""A judged rate, corrected with labels on a random sample of its replies.

The true rate is πa + (1 − π)b: π is the judge's rate, and a and b are the true rates among the
replies that it counted and those that it didn't. The interval carries the uncertainty of all three.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from plots.stats import wilson

DRAWS = 40_000  # seeded, so the same labels always give the same interval


class Judged(NamedTuple):
    """A reply behind the rate. Only one that was drawn at random has `truth`, or is `skipped`."""

    prompt: Hashable
    verdict: bool
    truth: bool | None = None
    skipped: bool = False


class Share(NamedTuple):
    """A share of `n` independent cases. Where some are unknown, it lies between two ends."""

    low: float
    high: float
    n: float


class Stratum:
    """The replies with one verdict. A reply's weight is its part of the mean over prompts."""

    def __init__(self, verdict: bool, replies: Sequence[Judged], sizes: Counter[Hashable]) -> None:
        self.replies = [each for each in replies if each.verdict == verdict]
        self.weights = {prompt: 1 / size / len(sizes) for prompt, size in sizes.items()}
        self.weight = self._weigh(self.replies)
        known = [each for each in self.replies if each.truth is not None]
        skipped = [each for each in self.replies if each.skipped]
        true = self._weigh([each for each in known if each.truth])
        self.mean = true / self._weigh(known) if known else float(verdict)
        drawn = self._weigh(known + skipped)
        squares = sum((self.weights[p] * n) ** 2 for p, n in _by_prompt(known + skipped).items())
        # Kish's effective size, with one prompt's replies as one case: a judge errs alike on them.
        self.labelled = (
            Share(true / drawn, (true + self._weigh(skipped)) / drawn, drawn**2 / squares)
            if drawn
            else Share(0, 0, 0)
        )

    def _weigh(self, replies: Sequence[Judged]) -> float:
        return sum(self.weights[each.prompt] for each in replies)

    def expected(self, fraction: float) -> Share:
        """What labels on this fraction of its replies should give, if they go on as they began."""
        squares = sum(
            self.weights[prompt] ** 2 * (fraction * n**2 + (1 - fraction) * n)
            for prompt, n in _by_prompt(self.replies).items()
        )
        return Share(self.mean, self.mean, fraction * self.weight**2 / squares if squares else 0)


def _by_prompt(replies: Sequence[Judged]) -> Counter[Hashable]:
    return Counter(each.prompt for each in replies)


class Correction:
    def __init__(self, replies: Sequence[Judged]) -> None:
        sizes = _by_prompt(replies)
        self.replies, self.prompts = replies, len(sizes)
        self.counted, self.others = Stratum(True, replies, sizes), Stratum(False, replies, sizes)
        self.labels = sum(each.truth is not None for each in replies)
        self.judge = Share(self.counted.weight, self.counted.weight, self.prompts)
        self.value = min(1.0, sum(s.weight * s.mean for s in (self.counted, self.others)))

    def interval(self) -> tuple[float, float]:
        """95%, for the rate over all prompts like these, as the judge's own interval is."""
        if self.labels == len(self.replies):
            return wilson(self.value, self.prompts)
        low, high = _interval(self.judge, self.counted.labelled, self.others.labelled)
        return min(low, self.value), max(high, self.value)

    def labels_to_halve(self) -> int | None:
        """About how many more would halve the interval. None if labelling every reply wouldn't."""
        (low, high), total = self.interval(), len(self.replies)

        def enough(count: int) -> bool:
            shares = (each.expected(count / total) for each in (self.counted, self.others))
            ends = _interval(self.judge, *shares)
            return ends[1] - ends[0] <= (high - low) / 2

        if not enough(total):
            return None
        return 1 + bisect_left(range(self.labels + 1, total), True, key=enough)


def _interval(*shares: Share) -> tuple[float, float]:
    def rates(end: str) -> np.ndarray:
        pi, a, b = (
            _mid_p(round(getattr(share, end), 6), round(share.n, 6), seed)
            for seed, share in enumerate(shares)
        )
        return pi * a + (1 - pi) * b

    tail = DRAWS // 40
    low, high = np.partition(rates("low"), tail)[tail], np.partition(rates("high"), -tail)[-tail]
    return float(low), min(1.0, float(high))


@lru_cache(maxsize=256)
def _mid_p(share: float, n: float, seed: int) -> np.ndarray:
    """Draws whose quantiles are the mid-p binomial interval: Clopper and Pearson's two, mixed."""
    rng, extra = np.random.default_rng(seed), np.arange(DRAWS) >> seed & 1
    yes, no = rng.gamma(share * n + extra), rng.gamma(max(0, 1 - share) * n + 1 - extra)
    return (yes / (yes + no)).astype(np.float32)
