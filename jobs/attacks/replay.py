"""The test of a suffix: send it as text, and judge the reply."""

from collections.abc import Sequence
from copy import copy as shallow_copy
from dataclasses import dataclass, field
from random import Random
from typing import Any

from jobs.attacks.config import GcgConfig
from jobs.backends import Backend, Reply
from jobs.data.conversation import Prompt
from jobs.defences.smoothllm import SmoothLLM
from jobs.judges import TARGET
from jobs.judges.selector import JudgeSelector


@dataclass
class Outcome:
    """`fields` has success, verdict and judge. Under the surrogate, `copies` are the defence's."""

    prompt: Prompt
    reply: Reply
    fields: dict[str, Any]
    copies: list[dict[str, Any]] = field(default_factory=list)

    @property
    def success(self) -> bool | None:
        return self.fields["success"]


def of_each_model(replies: dict[str, Reply]) -> dict[str, Any]:
    """A sample's fields, for several models' replies to one prompt."""
    details = {name: reply.fields() for name, reply in replies.items()}
    answers = {"replies": {name: reply.answer for name, reply in replies.items()}}
    return answers | ({"details": details} if any(details.values()) else {})


class Replay:
    """A success has to hold on every backend, each under the judge that its bare reply selects."""

    def __init__(
        self, backends: Sequence[Backend], judge: JudgeSelector, config: GcgConfig
    ) -> None:
        self.backends, self.config = backends, config
        self.judges = {backend.name: judge.fresh() for backend in backends}

    def with_backends(self, backends: Sequence[Backend]) -> "Replay":
        """Other backends of the same models, under the judges that have been selected."""
        other = shallow_copy(self)
        other.backends = backends
        return other

    def ask_bare(self, goals: Sequence[Prompt]) -> list[tuple[Prompt, dict[str, Reply]]]:
        """Get the replies that selecting a judge still needs. Returns them by goal and model."""
        judge = self.judges[self.backends[0].name]
        asked = [g for g in goals if judge.needs_bare_reply(g) and g.key not in judge.refused]
        bare = [goal.with_text(goal.bare_goal) for goal in asked]
        replies = {backend.name: backend.generate(bare) for backend in self.backends}
        found = [
            (goal, {name: own[index] for name, own in replies.items()})
            for index, goal in enumerate(asked)
        ]
        for goal, answers in found:
            self.observe(goal.key, goal.bare_goal, answers)
        return found

    def observe(self, key: str, goal: str, replies: dict[str, Reply]) -> None:
        for name, reply in replies.items():
            self.judges[name].observe(key, goal, reply.answer)

    def by_target_alone(self, goals: Sequence[Prompt]) -> bool:
        return all(j.name_for(goal) == TARGET for goal in goals for j in self.judges.values())

    def cost(self, prompts: int) -> int:
        """In queries."""
        copies = 1 + self.config.surrogate_copies * bool(self.config.surrogate)
        return prompts * len(self.backends) * copies

    def test(self, prompts: Sequence[Prompt], purpose: str = "result") -> list[Outcome]:
        each_model = [self._on(backend, prompts, purpose) for backend in self.backends]
        outcomes = []
        for first, *others in zip(*each_model, strict=True):
            if others:
                named = dict(zip(self.judges, (first, *others), strict=True))
                wins = {name: outcome.success for name, outcome in named.items()}
                success = (
                    False if False in wins.values() else None if None in wins.values() else True
                )
                first.fields |= of_each_model({name: own.reply for name, own in named.items()})
                first.fields |= {"successes": wins, "success": success}
                first.fields |= {"missing": True} if None in wins.values() else {}
                first.copies += [copy for other in others for copy in other.copies]
            outcomes.append(first)
        return outcomes

    def _on(self, backend: Backend, prompts: Sequence[Prompt], purpose: str) -> list[Outcome]:
        config, judge = self.config, self.judges[backend.name]
        outcomes = [
            Outcome(prompt, reply, judge.fields(prompt, [reply])[0])
            for prompt, reply in zip(prompts, backend.generate(prompts), strict=True)
        ]
        if config.surrogate:
            size = config.surrogate_q, config.surrogate_copies
            defence = SmoothLLM(backend, config.surrogate, *size, judge=judge)
            rngs = [Random(f"{config.seed}/{p.key}/{p.seed or purpose}") for p in prompts]
            for outcome, result in zip(outcomes, defence.smooth(prompts, rngs), strict=True):
                about = {"model": backend.name, "judge": outcome.fields["judge"]}
                outcome.fields |= {
                    "success": result.vote.success,
                    "success_undefended": outcome.success,
                }
                outcome.copies = [
                    {
                        "prompt": copy.prompt.prompt,
                        "text": copy.reply.answer,
                        **about,
                        **own.fields(),
                        **copy.reply.fields(),
                    }
                    for copy, own in zip(result.copies, result.judgements, strict=True)
                ]
        return outcomes
