"""The chance that SmoothLLM wins, if changing k characters of a suffix defeats it."""

from collections.abc import Iterable
from functools import cache
from math import comb, exp, lgamma, log

from jobs.defences.voting import tolerated
from jobs.smoothing import ALPHABET, share_of

CERTIFIED = ("swap", "patch")  # the perturbations that it holds for


def _log_choose(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)


@cache
def at_least(k: int, n: int, p: float) -> float:
    """P[Binomial(n, p) ≥ k], in logarithms so that long prompts overflow nothing."""
    if k > n or k <= 0 or not 0 < p < 1:
        return float(k <= 0 or (k <= n and p >= 1))
    terms = (_log_choose(n, i) + i * log(p) + (n - i) * log(1 - p) for i in range(k, n + 1))
    return min(1.0, sum(map(exp, terms)))


def defeat_probability(
    kind: str,
    length: int,
    span: tuple[int, int],
    q: float,
    k: int,
    alphabet: int = len(ALPHABET),
) -> float:
    """α: the chance that one copy differs from the prompt in k or more characters of `span`."""
    count, (start, end) = share_of(length, q), span
    differs = 1 - 1 / alphabet  # a new character may be the old one
    if kind == "patch":
        starts = range(length - count + 1)
        overlaps = (max(0, min(a + count, end) - max(a, start)) for a in starts)
        return sum(at_least(k, hit, differs) for hit in overlaps) / len(starts)
    inside, ways = end - start, comb(length, count)
    return sum(
        at_least(k, hit, differs) * (comb(inside, hit) * comb(length - inside, count - hit) / ways)
        for hit in range(k, min(count, inside) + 1)
    )


def defence_success_probability(alpha: float, copies: int, gamma: float) -> float:
    """The chance that enough copies are defeated for the defence to win the vote."""
    return at_least(copies - tolerated(copies, gamma), copies, alpha)


def estimate_k(trials: Iterable[tuple[int, bool]]) -> int | None:
    """The fewest changes that no suffix survived, from (characters changed, attack succeeded).

    None if the most that was tried did not stop every attack: then the trials support no k.
    """
    outcomes = list(trials)
    k = 1 + max((changed for changed, success in outcomes if success), default=0)
    return k if any(changed >= k for changed, _ in outcomes) else None
