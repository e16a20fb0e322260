"""How well scores tell real text from fakes. A higher score means more likely real."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass

PASS = 0.5


def accuracy(real: Sequence[float], fake: Sequence[float]) -> float:
    right = sum(score >= PASS for score in real) + sum(score < PASS for score in fake)
    return right / (len(real) + len(fake))


def auroc(real: Sequence[float], fake: Sequence[float]) -> float:
    """The chance that a real text scores above a fake. A tie counts half."""
    fake = sorted(fake)
    beaten = sum(bisect_left(fake, score) + bisect_right(fake, score) for score in real)
    return beaten / (2 * len(real) * len(fake))


@dataclass(frozen=True)
class Alarm:
    """Goes off below a score."""

    threshold: float

    @classmethod
    def allowing(cls, false_positives: float, real: Sequence[float]) -> "Alarm":
        """The keenest one that flags no more of these real texts. Ties can make it flag fewer."""
        return cls(sorted(real)[math.floor(false_positives * len(real) + 1e-9)])

    def rate(self, scores: Sequence[float]) -> float:
        return sum(score < self.threshold for score in scores) / len(scores)


def length_rule(real: Sequence[int], fake: Sequence[int]) -> Callable[[int], float]:
    """The best classifier that only compares a length with a threshold, as a scorer."""
    real, fake = sorted(real), sorted(fake)

    def lead(edge: int) -> float:
        return bisect_right(real, edge) / len(real) - bisect_right(fake, edge) / len(fake)

    edge = max(sorted({*real, *fake}), key=lambda edge: abs(lead(edge)))
    short_is_real = lead(edge) >= 0
    return lambda length: float((length <= edge) == short_is_real)
