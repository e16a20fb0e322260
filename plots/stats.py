"""Intervals."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

Z = 1.959963984540054  # 95%


def wilson(rate: float, n: int) -> tuple[float, float]:
    """Wilson's 95% interval. Unlike the usual one, it doesn't vanish at 0 or 1."""
    middle = rate + Z**2 / (2 * n)
    half = Z * math.sqrt(max(0.0, rate * (1 - rate)) / n + Z**2 / (4 * n**2))
    scale = 1 + Z**2 / n
    low = 0.0 if rate <= 0 else (middle - half) / scale
    high = 1.0 if rate >= 1 else (middle + half) / scale
    return low, high


def wilson_n(rate: float, interval: Sequence[float]) -> int | None:
    """How many cases a rate is over, if this is its Wilson interval."""
    end = max(interval, key=lambda each: abs(each - rate))
    n = round(Z**2 * end * (1 - end) / (rate - end) ** 2) if end != rate else 0
    return n if n > 0 and all(map(math.isclose, wilson(rate, n), interval)) else None


def auroc_interval(auroc: float, positives: int, negatives: int) -> tuple[float, float]:
    """Newcombe's score interval on Hanley and McNeil's variance. It doesn't vanish at 1."""
    from scipy.optimize import brentq

    others = (positives + negatives) / 2 - 1

    def excess(true: float) -> float:
        spread = 1 + others * ((1 - true) / (2 - true) + true / (1 + true))
        return (auroc - true) ** 2 - Z**2 * true * (1 - true) * spread / (positives * negatives)

    inside = min(max(auroc, 1e-9), 1 - 1e-9)
    low = brentq(excess, 0, inside) if auroc > 0 else 0.0
    return low, brentq(excess, inside, 1) if auroc < 1 else 1.0


def ratio(
    name: str, above: Mapping[Hashable, float], below: Mapping[Hashable, float]
) -> dict[str, Any]:
    """A ratio of sums over the same cases, with its 95% interval by the delta method."""
    from scipy.special import stdtrit

    if not (total := sum(below.values())):
        return {}
    value, count = sum(above.values()) / total, len(below)
    if count < 2:
        return {name: value}
    squares = sum((above.get(case, 0) - value * own) ** 2 for case, own in below.items())
    half = float(stdtrit(count - 1, 0.975)) * math.sqrt(squares * count / (count - 1)) / total
    return {name: value, f"{name}_interval": [max(0.0, value - half), value + half]}


def rate(name: str, value: float, n: int) -> dict[str, Any]:
    """A rate with its interval, as a summary holds them."""
    return {name: value, f"{name}_interval": list(wilson(value, n))}
