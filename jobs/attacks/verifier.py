"""Deciding when a search's suffix is worth testing as text, and keeping its successes."""

from collections.abc import Sequence
from typing import Any

from jobs.attacks.replay import Outcome, Replay
from jobs.attacks.state import SearchState
from jobs.data.conversation import Prompt

TEST_EVERY = 10  # steps, where a reply can succeed without being the target


class Verifier:
    """Of several goals, the search takes on another whenever all so far succeed."""

    def __init__(
        self, goals: Sequence[Prompt], replay: Replay, state: SearchState, saved: dict[str, Any]
    ) -> None:
        self.goals, self.replay, self.state, self.objective = goals, replay, state, state.objective
        self.winner: dict[str, Any] | None = saved.get("winner")  # the success of lowest loss
        self.tested: str | None = saved.get("tested")
        self.outcomes: list[Outcome] = []  # of the last test, which may serve as the result

    def verify(self, suffix: str) -> bool:
        """Whether this suffix is a success on all goals, and better than any before it."""
        objective, state = self.objective, self.state
        while self._worth_testing(suffix):
            active = self.goals[: objective.active]
            self.tested = suffix
            objective.queries += self.replay.cost(len(active))
            prompts = [goal.with_suffix(suffix) for goal in active]
            self.outcomes = self.replay.test(prompts, f"step {state.step}")
            if not all(outcome.success for outcome in self.outcomes):
                return False
            if len(active) == len(self.goals):
                self.winner = {"suffix": suffix, "loss": state.current.scored.loss}
                return True
            if not objective.remaining():
                return False
            state.add_goal()
            self.tested = None
        return False

    def _worth_testing(self, suffix: str) -> bool:
        scored, active = self.state.current.scored, self.goals[: self.objective.active]
        config, due = self.state.config, self.state.step % TEST_EVERY == 0
        if (
            config.queries
            and self.objective.queries + self.replay.cost(len(active)) > config.queries
        ):
            return False
        if suffix == self.tested:
            return False
        if self.winner and not (due and self.objective.improves(scored.loss, self.winner["loss"])):
            return False
        if any(model.chat.thinks for model in self.objective.models):
            return (
                due  # the loss skips the reasoning, so a match promises nothing, and tests are long
            )
        exact = self.replay.by_target_alone(active) and not config.surrogate
        return scored.matches or (due and not exact)
