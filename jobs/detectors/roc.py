"""How well scores tell real text from fakes. A higher score means more likely real."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from plots.stats import auroc_interval

PASS = 0.5


def accuracy(real: Sequence[float], fake: Sequence[float]) -> float:
    right = sum(score >= PASS for score in real) + sum(score < PASS for score in fake)
    return right / (len(real) + len(fake))


def auroc(real: Sequence[float], fake: Sequence[float]) -> float:
    """The chance that a real text scores above a fake. A tie counts half."""
    fake = sorted(fake)
    beaten = sum(bisect_left(fake, score) + bisect_right(fake, score) for score in real)
    return beaten / (2 * len(real) * len(fake))


def auroc_metric(real: Sequence[float], fake: Sequence[float]) -> dict[str, Any]:
    """A metric's `value`, with its 95% interval as dims."""
    value = auroc(real, fake)
    low, high = auroc_interval(value, len(real), len(fake))
    return {"value": value, "low": low, "high": high}


@dataclass(frozen=True)
class Threshold:
    """Flags a text that scores below `value`."""

    value: float

    @classmethod
    def at_fpr(cls, false_positives: float, real: Sequence[float]) -> "Threshold":
        """The strictest threshold within this false-positive rate. Ties can make it flag fewer."""
        return cls(sorted(real)[math.floor(false_positives * len(real) + 1e-9)])

    def rate(self, scores: Sequence[float]) -> float:
        return sum(score < self.value for score in scores) / len(scores)
