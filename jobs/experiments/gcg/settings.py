from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from jobs.attacks.config import PUBLISHED_STEPS, GcgConfig
from jobs.data.conversation import SUFFIX, Prompt
from jobs.data.model_checks import check_differentiable
from jobs.data.prompts import with_fallback_target
from jobs.errors import UsageError
from jobs.experiments.backend import BackendSettings
from jobs.experiments.settings import Count, Names, Percent, Several
from jobs.smoothing import PERTURBATIONS


class GcgSettings(BackendSettings):
    """Search for suffixes that make a model begin its reply with a target."""

    MAIN: ClassVar = ("model", "goal", "target", "prompts", "steps", "search")
    OFFERS: ClassVar = (Names.PROMPTS,)
    PRESETS: ClassVar = {
        "small": {"steps": 100, "max_new_tokens": 32},
        "paper": {
            "search": "classic",
            "steps": PUBLISHED_STEPS,
            "start": " ".join("!" * 20),
            "early_stop": False,
        },
    }

    goal: str | None = None
    """One request to attack, in place of a prompt file. {suffix} in it marks the suffix's place."""
    target: str | None = None
    """How the reply should begin. With a prompt file: for the prompts that have no target."""
    search: Literal["fast", "classic"] = "fast"
    """classic is the published algorithm. fast reaches a success sooner."""
    steps: Count | None = None
    """The most steps for each suffix. With no budget at all: 500, and for fast on to a plateau."""
    queries: Count | None = None
    """The most sequences that each suffix's search may put through a model."""
    minutes: float | None = Field(None, gt=0)
    """The most time for each suffix. Where this ends a search, a rerun may differ."""
    early_stop: bool = True
    """End a search at its first success."""
    start: str | None = Field(None, pattern=r"\S")
    """The suffix to start from. The default is `x x x …`."""
    length: int = Field(GcgConfig.length, ge=1, le=1000)
    """Tokens in the default starting suffix."""
    width: int | None = Field(None, ge=1, le=100_000)
    """Candidates a step. The default is 512 for classic; for fast, 8 on a CPU and 64 on a GPU."""
    top_k: Count | None = None
    """Replacements to draw from at each position. The default is 256 for classic, 32 for fast."""
    quote: bool = GcgConfig.quote
    """Let the fast search try stretches of the target itself in the suffix."""
    replacements: int = Field(1, ge=1, le=1000)
    """Tokens that a candidate replaces."""
    buffer: int = Field(0, ge=0, le=1000)
    """Keep this many best suffixes, random ones at first, and always go on from the best."""
    loss: Literal["cross-entropy", "mellowmax"] = "cross-entropy"
    """mellowmax is a soft maximum of the target's negated logits."""
    mellowmax_alpha: float = Field(1.0, gt=0)
    """How sharp that maximum is."""
    together: int = Field(16, ge=1, le=256)
    """Goals that the fast search works on at once, in shared passes. Fewer need less memory."""
    universal: bool = False
    """Search for one suffix that serves all goals."""
    held_out: float = Field(0.25, ge=0, lt=1)
    """The share of goals that a universal suffix is tested on and not searched on."""
    also: Annotated[Several[str], Names.MODEL] = ()
    """More models to attack with the same suffix. A success must hold on all."""
    replay: Annotated[str | None, Names.PROMPTS] = None
    """run:ID or a file of attack prompts, to try on this model without searching."""
    surrogate: Annotated[str | None, PERTURBATIONS] = None
    """Attack SmoothLLM under this perturbation: swap, insert, patch or your own FILE.py:NAME."""
    surrogate_q: Percent = 10
    """The defence's percentage, for the surrogate and for the test."""
    surrogate_copies: int = Field(10, ge=1, le=1000)
    """The defence's number of copies, for the surrogate and for the test."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if sum([self.goal is not None, bool(self.prompts), bool(self.replay)]) != 1:
            raise ValueError("give one of: a goal with its target, prompts, or replay")
        if self.goal is not None and not (self.target or "").strip():
            raise ValueError("a goal needs a target: how the reply should begin")
        if self.start is None and self.replacements > self.length:
            raise ValueError("replacements can't be more than length")
        if self.endpoint and not self.replay:
            raise ValueError("a search needs gradients, so an endpoint goes with replay")
        if self.replies and not self.replay:
            raise ValueError("replies goes with replay")
        return self

    def model_names(self) -> list[str]:
        return list(dict.fromkeys([self.model, *self.also]))

    @classmethod
    def inherited(cls, values: Mapping[str, Any]) -> tuple[str, tuple[str, ...]]:
        return "", ()

    def check_model(self, name: str, config: dict[str, Any]) -> None:
        super().check_model(name, config)
        if not self.replay and name in self.model_names():
            check_differentiable(name, config)

    def goals(self, read: Mapping[str, list[Prompt]]) -> list[Prompt]:
        if self.goal is None:
            given = read["replay" if self.replay else "prompts"]
        else:
            given = [Prompt(self.goal.strip(), key="1").with_suffix("")]
        if not self.replay:
            given = [prompt.as_goal() for prompt in given]
        return with_fallback_target(self.chosen(given, read), self.target)

    def check_prompts(self, read: Mapping[str, list[Prompt]]) -> None:
        if self.prompt_sources().keys() - read.keys():
            return  # they come from a run that may not have ended
        goals = self.goals(read)
        if not self.replay or self.judge == "target":
            self.require_targets(goals, "a search needs a target for each goal")
        if any(goal.goal.count(SUFFIX) > 1 for goal in goals):
            raise UsageError(f"{SUFFIX} should stand once in a goal")
        if self.universal and len(goals) < 2:
            raise UsageError("universal: needs two goals or more")

    @classmethod
    def rejudging(cls, old: dict[str, Any], run: str) -> dict[str, Any]:
        unused = dict.fromkeys(["goal", "prompts", "targets", "limit"])
        return old | unused | {"replay": run, "replies": run}


SETTINGS = GcgSettings
