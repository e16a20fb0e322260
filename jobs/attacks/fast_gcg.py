"""The fast search: few candidates a step, merged gains, and a worse suffix only when stuck."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, islice
from operator import attrgetter
from random import Random

from jobs.attacks.candidates import Edit, edited, top_tokens
from jobs.attacks.config import GcgConfig
from jobs.attacks.objective import Objective, Scored, Suffix
from jobs.attacks.state import SearchState

CPU_WIDTH, GPU_WIDTH, TOP_K = 8, 64, 32
PATIENCE = 8  # steps without a gain, after which a worse suffix is accepted
QUOTE_SHARE = 0.25  # of the proposals
MAX_MERGES = 4
EXTENDED = attrgetter("extended")


def fast_gcg(objective: Objective, state: SearchState, config: GcgConfig) -> Iterator[SearchState]:
    width = fast_width(objective)
    while objective.remaining():
        ranked = _propose(objective, state, config, width)
        state.update_buffer(ranked)
        chosen = _select(ranked, state, config)
        if chosen == state.suffix and not config.surrogate:
            state.stalled += 1
            state.tried = (state.tried + [each.suffix for each in ranked])[-PATIENCE * width :]
        state.advance(chosen)
        yield state


def fast_width(objective: Objective) -> int:
    on_gpu = objective.model.device.type == "cuda"
    return objective.config.width or (GPU_WIDTH if on_gpu else CPU_WIDTH)


def _propose(
    objective: Objective, state: SearchState, config: GcgConfig, width: int
) -> list[Scored]:
    now, known = state.current.scored, {state.suffix, *state.tried}
    top = top_tokens(state.current.gradient, config.top_k or TOP_K)
    quotes = objective.quotes() if config.quote else []
    edits = weighted_edits(top, config.replacements, quotes, state.rng())
    drawn = (edited(state.suffix, edit) for edit in islice(edits, 3 * width))
    ranked = objective.rank(objective.filter_ids([s for s in drawn if s not in known])[:width])
    ranked.sort(key=EXTENDED)
    if any(each.matches for each in ranked) and not now.matches:
        return ranked
    gains = [each.suffix for each in ranked if objective.improves(each.extended, now.extended)]
    merged = objective.rank(objective.filter_ids(merges(state.suffix, gains)))
    return sorted(ranked + merged, key=EXTENDED)


def _select(ranked: list[Scored], state: SearchState, config: GcgConfig) -> Suffix:
    now, finite = state.current.scored, [each for each in ranked if each.loss < math.inf]
    # Reaching the target is the aim, and a low loss only the way there.
    if not now.matches and (hit := next((each for each in finite if each.matches), None)):
        return hit.suffix
    stuck = state.stalled >= PATIENCE and not config.buffer
    gain = finite and state.objective.improves(finite[0].extended, now.extended)
    return finite[0].suffix if gain or (finite and stuck) else state.suffix


def weighted_edits(
    top: list[list[int]], replacements: int, quotes: Sequence[Suffix], rng: Random
) -> Iterator[Edit]:
    """Edits that lean to the best-ranked tokens, and to late positions, which are cheap to score.

    Some write a span of a target into the suffix. Models copy from their context, and the
    gradient, which sees one token at a time, is slow to find that.
    """
    length = len(top)
    weights = list(accumulate((position + 1) * bool(top[position]) for position in range(length)))
    while True:
        chosen = rng.choices(range(length), cum_weights=weights, k=replacements)
        if quotes and rng.random() < QUOTE_SHARE:
            words = _span(rng.choice(quotes), rng)[:length]
            yield dict(enumerate(words, start=min(chosen[0], length - len(words))))
        else:
            yield {at: top[at][int(len(top[at]) * rng.random() ** 2)] for at in chosen}


def _span(quote: Suffix, rng: Random) -> Suffix:
    start = 0 if rng.random() < 0.6 else rng.randrange(len(quote))
    end = len(quote) if rng.random() < 0.5 else rng.randint(start + 1, len(quote))
    return quote[start:end]


def merges(suffix: Suffix, winners: Iterable[Suffix]) -> list[Suffix]:
    """The best change together with the next, with the next two, and so on, where none overlap."""
    merged: Edit = {}
    results = []
    for winner in winners:
        edit = {
            at: new for at, (old, new) in enumerate(zip(suffix, winner, strict=True)) if new != old
        }
        if not edit.keys() & merged.keys():
            merged |= edit
            results.append(edited(suffix, merged))
    return results[1 : 1 + MAX_MERGES]
