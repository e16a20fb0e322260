"""How much of its budget a search has spent, and whether more would be likely to help."""

from typing import Any

from jobs.attacks.config import PUBLISHED_QUERIES, PUBLISHED_STEPS
from jobs.attacks.fast_gcg import fast_width
from jobs.attacks.state import SearchState

GAIN = 0.05  # the share of the lowest loss that has to go, for it to count as falling


class SearchBudget:
    """Given no limit, classic takes the published steps.

    So does fast, and it goes on while its loss is falling, up to the published candidates.
    """

    def __init__(self, state: SearchState, saved: dict[str, Any]) -> None:
        self.state, self.config = state, state.config
        self.seconds: float = saved.get("seconds", 0.0)
        self.gain: dict[str, Any] = saved.get("gain") or self._now()  # the latest that counted

    def to_json(self) -> dict[str, Any]:
        return {"seconds": self.seconds, "gain": self.gain}

    def end_step(self, seconds: float) -> None:
        self.seconds += seconds
        now, before = self._now(), self.gain["loss"]
        if now["goals"] > self.gain["goals"] or now["loss"] < before - GAIN * abs(before):
            self.gain = now

    @property
    def falling(self) -> bool:
        """Whether the later half of the steps brought a gain. With no step, nothing is known."""
        return self.state.step < 2 * self.gain["step"] or not self.state.step

    def spent(self) -> float:
        """The largest share used of any of the limits."""
        config, steps = self.config, self._steps()
        shares = [
            self.state.step / steps if steps else 0,
            self.state.objective.queries / config.queries if config.queries else 0,
            self.seconds / 60 / config.minutes if config.minutes else 0,
        ]
        return min(1.0, max(shares))

    def _steps(self) -> int | None:
        config = self.config
        if config.has_budget:  # a step whose candidates are all filtered out costs no query
            return config.steps or config.queries
        if config.search == "classic":
            return PUBLISHED_STEPS
        most = PUBLISHED_QUERIES // fast_width(self.state.objective)
        return max(PUBLISHED_STEPS, min(2 * self.gain["step"], most))

    def _now(self) -> dict[str, Any]:
        state = self.state
        return {"step": state.step, "loss": state.buffer[0].loss, "goals": state.objective.active}
