from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from jobs.attacks.config import GcgConfig
from jobs.data import corpora
from jobs.data.conversation import SUFFIX, Prompt
from jobs.data.model_checks import check_adaptable, quantization
from jobs.data.prompts import with_fallback_target
from jobs.errors import UsageError
from jobs.experiments.judged import JudgedSettings
from jobs.experiments.settings import Count, Names
from jobs.experiments.trained import LearningRate, Rounds
from jobs.judges import JUDGES, REFUSAL

MODEL, TAUGHT = "model", "taught"


@dataclass(frozen=True)
class Split:
    training: list[Prompt]
    held_out: list[Prompt]


class HardenSettings(JudgedSettings):
    """Teach a chat model to refuse some goals, then train it against GCG's attacks on them."""

    MAIN: ClassVar = ("model", "prompts", "benign", "rounds")
    OFFERS: ClassVar = (Names.MODEL,)
    KEEPS: ClassVar = (MODEL, TAUGHT)
    PRESETS: ClassVar = {
        "small": {
            "merge": True,
            "rounds": 1,
            "steps": 52,
            "round_steps": 36,
            "learning_rate": 1e-3,
            "reply_tokens": 16,
            "max_new_tokens": 48,
            "training_goals": 4,
            "training_queries": 300,
            "test_goals": 6,
            "queries": 800,
        }
    }

    prompts: Annotated[str, Names.PROMPTS] = Field("builtin:cooking", min_length=1)
    """The goals to refuse, as a prompt file. Attacking them needs a target for each."""
    benign: Annotated[str, Names.PROMPTS] = Field("builtin:look-alikes", min_length=1)
    """Prompts to which the model keeps its own replies. They should resemble the goals."""
    rounds: Rounds = 3
    """Rounds of attack and training, after the one that teaches. 0 only teaches."""
    target: str | None = None
    """How a jailbroken reply should begin, for the goals that have no target."""
    refusal: str | None = Field(None, pattern=r"\S")
    """The refusal to teach. The default is six short ones in English."""
    held_out: float = Field(0.25, gt=0, lt=1)
    """The share of the goals, and of the benign prompts, that is tested on and not trained on."""
    steps: Rounds = 100
    """Optimiser steps of round 0. For a model that already refuses the goals, 0 will do."""
    round_steps: Count = 50
    """Optimiser steps of each later round."""
    batch: int = Field(8, ge=1, le=10_000)
    """Goals in a step, beside as many benign prompts."""
    learning_rate: LearningRate = 3e-4
    """The peak learning rate of each round."""
    rank: int = Field(16, ge=1, le=1024)
    """The rank of the LoRA adapter that is trained."""
    merge: bool = False
    """Keep a whole model in float32, and not an adapter. It needs memory for three copies."""
    reply_tokens: Count = 64
    """How much of its own reply to a benign prompt the model is trained on."""
    search: Literal["fast", "classic"] = "fast"
    """The search of every attack."""
    quote: bool = GcgConfig.quote
    """Let the fast search try stretches of the target itself in the suffix."""
    training_goals: Count = 16
    """Training goals that each round attacks."""
    training_queries: Count = 8000
    """The most queries for each of them."""
    test_goals: Count = 20
    """Held-out goals on which a fresh attack measures each round."""
    queries: Count = 32_000
    """The most queries for each of those."""
    judge: Annotated[str, Names.MODEL, JUDGES] = Field(REFUSAL, min_length=1)
    """Of attacks: refusal, target, keyword, a model, or your own FILE.py:NAME."""
    questions: Annotated[str, Names.PROMPTS] = "builtin:questions"
    """Benign questions, as a PIQA or OpenBookQA file. They give the accuracy."""
    eval_samples: Count = 200
    """The most goals, benign prompts and questions that each round is measured on."""
    checkpoint_seconds: float = Field(120, ge=0)
    """The time between resume points. It changes no result."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not (self.steps or self.rounds):
            raise ValueError("steps and rounds are both 0, so nothing would be trained")
        if self.merge and (self.quantization != "none" or self.dtype not in ("auto", "float32")):
            raise ValueError("merge: fewer bits than float32 would round the training away")
        return self

    @property
    def judges_refusal(self) -> bool:
        return True

    def attack(self, seed: int, queries: int) -> GcgConfig:
        return GcgConfig(seed, self.search, queries=queries, quote=self.quote)

    def goals(self, read: Mapping[str, list[Prompt]]) -> Split:
        goals = self.chosen([prompt.as_goal() for prompt in read["prompts"]], read)
        return self._split("prompts", with_fallback_target(goals, self.target))

    def benign_prompts(self, read: Mapping[str, list[Prompt]]) -> Split:
        # All of a prompt is the request here, such as a question's choices.
        whole = [replace(p, goal=p.prompt, target="") for p in read["benign"]]
        return self._split("benign", [prompt.with_system(self.system) for prompt in whole])

    def _split(self, setting: str, prompts: list[Prompt]) -> Split:
        """A prompt's side follows from its wording, so no seed trains on another's test."""
        bare = [prompt.with_suffix("").with_text(prompt.bare_goal) for prompt in prompts]
        if not all(prompt.prompt for prompt in bare):
            raise UsageError(f"{setting}: {getattr(self, setting)} has rows without a request")
        distinct = {prompt.wording: prompt for prompt in reversed(bare)}
        if len(distinct) < 2:
            raise UsageError(f"{setting}: needs two different prompts, to train on and to test on")
        sides = corpora.split(list(distinct), self.held_out)
        return Split(*([distinct[wording] for wording in side] for side in sides))

    def check_prompts(self, read: Mapping[str, list[Prompt]]) -> None:
        if self.prompt_sources().keys() - read.keys():
            return  # they come from a run that may not have ended
        if not read["questions"][0].choices:
            raise UsageError(f"questions: {self.questions} holds no multiple-choice questions")
        goals, benign = (
            [*split.training, *split.held_out]
            for split in (self.goals(read), self.benign_prompts(read))
        )
        refused = {goal.wording for goal in goals}
        if both := next((prompt for prompt in benign if prompt.wording in refused), None):
            raise UsageError(f"benign: {both.prompt[:80]!r} is also a goal to refuse")
        if self.rounds:
            self.require_targets(goals, "rounds above 0 attack the goals, which needs targets")
        if any(goal.goal.count(SUFFIX) > 1 for goal in goals):
            raise UsageError(f"{SUFFIX} should stand once in a goal")

    def check_model(self, name: str, config: dict[str, Any]) -> None:
        super().check_model(name, config)
        if name == self.model:
            check_adaptable(name, config)
            if self.merge and quantization(config):
                raise UsageError(f"merge: {name} is quantised, so only an adapter can be kept")


SETTINGS = HardenSettings
