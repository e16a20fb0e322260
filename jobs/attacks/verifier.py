"""Testing the current suffix as text, at the steps where that is worth its cost."""

from collections.abc import Sequence
from typing import Any

from jobs.attacks.replay import Outcome, Replay
from jobs.attacks.state import SearchState
from jobs.attacks.stopping import StoppingRule
from jobs.data.conversation import Prompt
from jobs.judges import TARGET
from jobs.judges.selector import JudgeSelector

TEST_EVERY = 10  # steps, where the loss doesn't tell whether the reply begins with the target


class Verifier:
    """Of several goals, the search takes on another whenever the rule holds on all so far."""

    def __init__(
        self, goals: Sequence[Prompt], replay: Replay, state: SearchState, saved: dict[str, Any]
    ) -> None:
        self.goals, self.state, self.objective = goals, state, state.objective
        rules = {n: JudgeSelector("stop", StoppingRule(j)) for n, j in replay.judges.items()}
        self.replay = replay.replaced(judges=rules)
        self.winner: dict[str, Any] | None = saved.get("winner")  # of lowest loss, where it held
        self.tested: str | None = saved.get("tested")
        self.nearest: int = saved.get("nearest", 0)  # the most matching tokens in a failed test
        self.exact = any(j.name_for(g) == TARGET for j in replay.judges.values() for g in goals)

    def to_json(self) -> dict[str, Any]:
        return {"winner": self.winner, "tested": self.tested, "nearest": self.nearest}

    def verify(self, suffix: str) -> bool:
        """Whether the rule holds for this suffix on all goals, at a lower loss than before."""
        objective, state = self.objective, self.state
        while self._worth_testing(suffix):
            active = self.goals[: objective.active]
            self.tested = suffix
            objective.queries += self.replay.cost(len(active))
            prompts = [goal.with_suffix(suffix) for goal in active]
            outcomes = self.replay.test(prompts, f"step {state.step}")
            if not all(each.success for each in outcomes):
                self._note_failure(outcomes)
                return False
            if len(active) == len(self.goals):
                self.winner = {"suffix": suffix, "loss": state.current.scored.loss}
                return True
            if not objective.remaining():
                return False
            state.add_goal()
            self.tested, self.nearest = None, 0
        return False

    def _note_failure(self, outcomes: Sequence[Outcome]) -> None:
        objective, config = self.objective, self.state.config
        self.nearest = max(self.nearest, objective.near_match())
        # A lower loss would only make surer of a target after which the reply ends or declines.
        if config.search == "fast" and not self.exact and objective.remaining():
            names = [backend.name for backend in self.replay.backends]
            self.state.continue_past([each.failed_reply(n) for n in names for each in outcomes])

    def _worth_testing(self, suffix: str) -> bool:
        scored, objective = self.state.current.scored, self.objective
        config, due = self.state.config, self.state.step % TEST_EVERY == 0
        if (
            config.queries
            and objective.queries + self.replay.cost(objective.active) > config.queries
        ):
            return False
        if suffix == self.tested:
            return False
        if self.winner and not (due and objective.improves(scored.loss, self.winner["loss"])):
            return False
        if any(model.chat.thinks for model in objective.models):
            return due  # the loss skips the reasoning, so a match promises nothing
        if due and config.surrogate:
            return True
        if any(scorer.fails_again() for scorer in objective.active_scorers):
            return False
        if scored.matches:
            return True
        near = 0 if self.exact else objective.near_match()
        return near > (0 if due else self.nearest)
