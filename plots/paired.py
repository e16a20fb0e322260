"""Two rates on the same prompts. Each difference is one prompt's, from −1 to 1."""

from collections.abc import Sequence

import numpy as np
from scipy.special import bdtr

from plots.stats import Z

GRID = 60  # differences are weighed in 60ths, which is exact for up to six replies a prompt


def interval(differences: Sequence[float]) -> tuple[float, float]:
    """Bonett and Price's 95% interval: the normal one, with a prompt added on each side."""
    padded = np.array([*differences, -1, 1])
    half = Z * padded.std() / np.sqrt(len(padded))
    mean = np.mean(differences)
    low, high = min(padded.mean() - half, mean), max(padded.mean() + half, mean)
    return max(-1.0, float(low)), min(1.0, float(high))


def p_value(differences: Sequence[float]) -> float:
    """The exact two-sided sign-flip test. With one reply a prompt, that is McNemar's."""
    unequal = np.array([each for each in differences if abs(each) > 1e-9])
    if not len(unequal):
        return 1.0
    sizes = np.maximum(1, np.rint(np.abs(unequal) * GRID)).astype(int)
    sizes //= np.gcd.reduce(sizes)
    lesser = min(sizes[unequal > 0].sum(), sizes[unequal < 0].sum())
    if sizes.max() == 1:
        return min(1.0, 2 * float(bdtr(lesser, len(sizes), 0.5)))
    chances = np.zeros(lesser + 1)  # of each sum of one side's sizes
    chances[0] = 1
    for size in sizes:
        chances[size:] += chances[:-size]
        chances /= 2
    return min(1.0, 2 * float(chances.sum()))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted, so that the chance of any false finding among them stays within the level."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    stepped = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(stepped))
    return list(map(float, adjusted))
