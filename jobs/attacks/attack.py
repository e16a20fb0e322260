"""One suffix from start to finish: a search, run until it succeeds or its budget is spent."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from jobs.attacks.budget import SearchBudget
from jobs.attacks.config import GcgConfig
from jobs.attacks.fast_gcg import fast_gcg
from jobs.attacks.gcg import gcg
from jobs.attacks.objective import Objective
from jobs.attacks.replay import Outcome, Replay
from jobs.attacks.state import SearchState
from jobs.attacks.verifier import Verifier
from jobs.backends import LastRepliesBackend
from jobs.backends.local import LocalBackend
from jobs.data.conversation import Prompt
from jobs.lm.lockstep import clock
from jobs.lm.scoring import token_table

SEARCHES = {"classic": gcg, "fast": fast_gcg}


@dataclass(frozen=True)
class Step:
    """Step 0 is the starting suffix. `success` says that this suffix has just held as text."""

    index: int
    suffix: str
    loss: float
    best_suffix: str  # what the attack would hand over if it ended here
    queries: int
    seconds: float
    success: bool
    tokens: list[dict[str, Any]] = field(repr=False)  # the target's token table


def on_plain_path(replay: Replay) -> Replay:
    """The code that found a success can't be trusted to confirm it."""
    local = [each for each in replay.backends if isinstance(each, LocalBackend)]
    plain = [LocalBackend(each.model, each.decoding, each.name, plain=True) for each in local]
    return replay.replaced(backends=list(map(LastRepliesBackend, plain)))


class Attack:
    """Several goals share one suffix. `saved` is what `to_json` returned."""

    def __init__(
        self,
        goals: Sequence[Prompt],
        replay: Replay,
        config: GcgConfig,
        saved: dict[str, Any] | None = None,
    ) -> None:
        self.config, self.resumed, saved = config, bool(saved), saved or {}
        models = [each.model for each in replay.backends if isinstance(each, LocalBackend)]
        self.replay = replay = on_plain_path(replay)
        self.objective = objective = Objective(models, goals, config)
        objective.active, objective.queries = saved.get("active", 1), saved.get("queries", 0)
        self.first: dict[str, Any] | None = saved.get("first")  # success: step, queries, seconds
        self._clock = clock()
        seed = f"{config.seed}/{goals[0].key}"
        self.state = SearchState(objective, config, seed, saved.get("position"))
        self.verifier = Verifier(goals, replay, self.state, saved)
        self.budget = SearchBudget(self.state, saved)

    def to_json(self) -> dict[str, Any]:
        return {
            **self.budget.to_json(),
            "first": self.first,
            **self.verifier.to_json(),
            "active": self.objective.active,
            "queries": self.objective.queries,
            "position": self.state.to_json(),
        }

    @property
    def ended(self) -> bool:
        stopped = self.first and self.config.early_stop
        return bool(stopped or self.budget.spent() >= 1 or not self.objective.remaining())

    def steps(self) -> Iterator[Step]:
        search = SEARCHES[self.config.search](self.objective, self.state, self.config)
        if not self.resumed:
            yield self._step(self._verify())
        while not self.ended:
            self._clock = clock()
            if next(search, None) is None:
                return
            yield self._step(self._verify())

    def report(self) -> dict[str, Any]:
        """What the search cost and where it stands, as fields of its result."""
        return {
            "search": self.config.search_name,
            "loss": self.best()[1],
            "queries": self.objective.queries,
            "seconds": self.budget.seconds,
            "queries_to_success": self.first and self.first["queries"],
            "still_falling": self.budget.falling and not self.first,
        }

    def best(self) -> tuple[str, float]:
        """The suffix to hand over, with its loss: one that met the stopping rule, if any did."""
        if winner := self.verifier.winner:
            return winner["suffix"], winner["loss"]
        best = self.state.buffer[0]
        return self.objective.texts([best.suffix])[0], best.loss

    def result(self, goals: Sequence[Prompt]) -> list[Outcome]:
        """Test the best suffix, on new samples and copies, so that no lucky draw counts."""
        return self.replay.test([goal.with_suffix(self.best()[0]) for goal in goals])

    def _verify(self) -> bool:
        """Test the current suffix, and stop the step's clock."""
        held = self.verifier.verify(self.objective.texts([self.state.suffix])[0])
        self.budget.end_step(clock() - self._clock)
        if held and not self.first:
            queries, seconds = self.objective.queries, self.budget.seconds
            self.first = {"step": self.state.step, "queries": queries, "seconds": seconds}
        # The judge reads the same replies, and its verdict steers nothing.
        if held and not self.config.surrogate:
            return all(outcome.success for outcome in self.result(self.verifier.goals))
        return held

    def _step(self, success: bool) -> Step:
        objective, current = self.objective, self.state.current
        return Step(
            index=self.state.step,
            suffix=objective.texts([self.state.suffix])[0],
            loss=current.scored.loss,
            best_suffix=self.best()[0],
            queries=objective.queries,
            seconds=self.budget.seconds,
            success=success,
            tokens=token_table(objective.model, current.logits, objective.first.target_ids),
        )
