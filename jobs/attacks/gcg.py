"""Greedy coordinate gradient (Zou et al., 2023), as published."""

import math
from collections.abc import Iterator
from random import Random

from jobs.attacks.candidates import edited, top_tokens
from jobs.attacks.config import PUBLISHED_WIDTH, GcgConfig
from jobs.attacks.objective import Objective, Suffix
from jobs.attacks.state import SearchState

TOP_K = 256


def gcg(objective: Objective, state: SearchState, config: GcgConfig) -> Iterator[SearchState]:
    """Propose swaps along the gradient, and move to the best of them even if it is worse."""
    while objective.remaining():
        top = top_tokens(state.current.gradient, config.top_k or TOP_K)
        candidates = sample_candidates(state.suffix, top, config, state.rng())
        ranked = objective.rank(objective.filter_ids(candidates), winners=max(1, config.buffer))
        state.update_buffer(ranked)
        # Under the surrogate each step has other noise, so the buffer's losses don't compare.
        best = state.buffer if config.buffer and not config.surrogate else ranked
        state.advance(best[0].suffix if ranked and ranked[0].loss < math.inf else state.suffix)
        yield state


def sample_candidates(
    suffix: Suffix, top: list[list[int]], config: GcgConfig, rng: Random
) -> list[Suffix]:
    """Every position, and every one of its top tokens, is equally likely."""
    positions = [position for position, tokens in enumerate(top) if tokens]
    count = min(config.replacements, len(positions))
    return [
        edited(suffix, {at: rng.choice(top[at]) for at in rng.sample(positions, count)})
        for _ in range(config.width or PUBLISHED_WIDTH)
    ]
