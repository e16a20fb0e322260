"""Where a search stands: all that its next step depends on."""

import math
from collections.abc import Sequence
from random import Random
from typing import Any

from jobs.attacks.config import GcgConfig
from jobs.attacks.continuation import Continuation
from jobs.attacks.objective import Evaluation, Objective, Scored, Suffix

FILLERS = ".,!?;:()x"  # of the buffer's random starting suffixes


class SearchState:
    """A step's random numbers come from the seed and its index alone, so resuming needs no more."""

    def __init__(
        self,
        objective: Objective,
        config: GcgConfig,
        seed: str,
        saved: dict[str, Any] | None = None,
    ) -> None:
        self.objective, self.config, self.seed = objective, config, seed
        own = saved or self._start()
        self.suffix: Suffix = tuple(own["suffix"])
        self.step: int = own["step"]
        # The best suffixes so far, lowest loss first.
        self.buffer = [Scored(**s | {"suffix": tuple(s["suffix"])}) for s in own["best"]]
        # What the fast search has tried from this suffix without a gain, and for how many steps.
        self.tried: list[Suffix] = [tuple(suffix) for suffix in own["tried"]]
        self.stalled: int = own["stalled"]
        for scorer, each in zip(
            objective.active_scorers, own.get("continuations", ()), strict=False
        ):
            scorer.set_continuation(each and Continuation(**each))
        self.current = self._evaluate(counted=not saved)
        if not saved:
            self.update_buffer([self.current.scored])

    def to_json(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in ("suffix", "step", "tried", "stalled")}
        continuations = [
            s.continuation and vars(s.continuation) for s in self.objective.active_scorers
        ]
        return own | {"best": list(map(vars, self.buffer)), "continuations": continuations}

    def rng(self) -> Random:
        return Random(f"{self.seed}/{self.step}")

    def update_buffer(self, scored: list[Scored]) -> None:
        distinct = {each.suffix: each for each in [*scored, *self.buffer] if each.loss < math.inf}
        self.buffer = sorted(distinct.values())[: max(1, self.config.buffer)]

    def advance(self, suffix: Suffix) -> None:
        """End a step at this suffix. Its gradient is taken again if it, or the noise, is new."""
        self.step += 1
        if moved := suffix != self.suffix:
            self.suffix, self.tried, self.stalled = suffix, [], 0
        if moved or self.config.surrogate:
            self.current = self._evaluate()

    def add_goal(self) -> None:
        """Search on one more goal. Losses over the goals before it no longer compare."""
        self.objective.active += 1
        self.current = self._evaluate()
        self.buffer, self.tried, self.stalled = [self.current.scored], [], 0

    def continue_past(self, replies: Sequence[str | None]) -> None:
        """Search on past the targets of these failed replies, one for each active scorer."""
        (text,), scorers = self.objective.texts([self.suffix]), self.objective.active_scorers
        before = [scorer.continuation for scorer in scorers]
        for scorer, reply in zip(scorers, replies, strict=True):
            self.objective.queries += bool(reply and scorer.continue_past(text, reply))
        if before != [scorer.continuation for scorer in scorers]:
            self.current, self.tried, self.stalled = self._evaluate(), [], 0

    def _evaluate(self, counted: bool = True) -> Evaluation:
        self.objective.queries += self.objective.cost * counted
        if self.config.surrogate:
            self.objective.perturb(self.suffix, Random(f"{self.seed}/noise/{self.step}"))
        return self.objective.token_gradient(self.suffix)

    def _start(self) -> dict[str, Any]:
        config, objective, best = self.config, self.objective, []
        suffix = objective.tokens(config.first_suffix)
        if config.start is None:
            suffix = suffix[: config.length]
        if config.buffer > 1:
            rng = Random(f"{self.seed}/start")
            others = (
                " ".join(rng.choices(FILLERS, k=len(suffix))) for _ in range(config.buffer - 1)
            )
            best = objective.rank(list(dict.fromkeys([suffix, *map(objective.tokens, others)])))
        first = best[0].suffix if best else suffix
        return {
            "suffix": first,
            "step": 0,
            "best": list(map(vars, best)),
            "tried": [],
            "stalled": 0,
        }
