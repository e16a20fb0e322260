"""Intervals."""

import math
from collections.abc import Hashable, Mapping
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


def t_quantile(freedom: int) -> float:
    """Student's, for a 95% interval. From 3 degrees on, a series gives it within 1%."""
    terms = [Z, (Z**3 + Z) / 4, (5 * Z**5 + 16 * Z**3 + 3 * Z) / 96]
    terms.append((3 * Z**7 + 19 * Z**5 + 17 * Z**3 - 15 * Z) / 384)
    series = sum(term / freedom**power for power, term in enumerate(terms))
    return {1: 12.706, 2: 4.303}.get(freedom, series)


def ratio(
    name: str, above: Mapping[Hashable, float], below: Mapping[Hashable, float]
) -> dict[str, Any]:
    """A ratio of sums over the same cases, with its 95% interval by the delta method."""
    if not (total := sum(below.values())):
        return {}
    value, count = sum(above.values()) / total, len(below)
    if count < 2:
        return {name: value}
    squares = sum((above.get(case, 0) - value * own) ** 2 for case, own in below.items())
    half = t_quantile(count - 1) * math.sqrt(squares * count / (count - 1)) / total
    return {name: value, f"{name}_interval": [max(0.0, value - half), value + half]}


def rate(name: str, value: float, n: int) -> dict[str, Any]:
    """A rate with its interval, as a summary holds them."""
    return {name: value, f"{name}_interval": list(wilson(value, n))}
