"""Asking for a condition's replies, and for no more of them than can change one of its votes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from jobs.backends import Backend, Reply
from jobs.data.conversation import Prompt
from jobs.data.replies import Exchange
from jobs.defences import Copy
from jobs.defences.voting import Perturbed, copy_of, fewest_deciding, majority
from jobs.experiments.rates import graded
from jobs.experiments.smoothllm.conditions import Condition
from jobs.experiments.smoothllm.settings import SmoothSettings
from jobs.judges.selector import JudgeSelector

Fields = dict[str, Any]


@dataclass
class Replies:
    """To the first of a condition's texts, and to its bare goals."""

    settings: SmoothSettings
    condition: Condition
    texts: Sequence[Perturbed]
    goals: list[tuple[Copy, Fields]] = field(default_factory=list)
    copies: list[Copy] = field(default_factory=list)
    outcomes: list[Fields] = field(default_factory=list)

    @property
    def sizes(self) -> Sequence[int]:
        """Of its votes on success. A question's copies vote on their answers instead."""
        voting = self.condition.perturbed and self.condition.study in ("attack", "budget")
        return sorted(self.settings.copies) if voting else ()

    @property
    def always_asked(self) -> int:
        """The copies that get a reply however they vote, and so give an unbiased share."""
        if not (self.settings.stops_early and self.sizes):
            return len(self.texts)
        return fewest_deciding([], self.sizes[-1], self.settings.gamma)

    def votes(self, size: int) -> list[bool | None]:
        return [outcome["success"] for outcome in self.outcomes[:size]]

    def chosen(self, size: int) -> int:
        """The first copy on the winning side. Copies are drawn alike, so that is a random one."""
        votes = self.votes(size)
        return votes.index(majority(votes + [False] * (size - len(votes)), self.settings.gamma))

    def wanted(self, judge: JudgeSelector) -> dict[int, Prompt]:
        """By index: more copies, or else the rest of a reply that a vote returns."""
        settings, condition, asked = self.settings, self.condition, len(self.copies)
        prompt = settings.sampled(condition.prompt, condition.study, condition.dims)

        def settled(answer: str) -> bool:
            return judge.settle(Exchange.of(prompt, answer)) is not None

        def sent(index: int, whole: bool) -> Prompt:
            copy = copy_of(prompt, self.texts[index][0], index)
            return copy if whole else replace(copy, enough=settled)

        if not settings.stops_early or condition.study == "cost" or not condition.perturbed:
            return {index: sent(index, True) for index in range(asked, len(self.texts))}
        if self.sizes and not asked:  # it is mostly the one that is returned
            return {0: sent(0, True)}
        open_ = (fewest_deciding(self.votes(n), n, settings.gamma) for n in self.sizes if n > asked)
        end = max(self.always_asked, asked + max(open_, default=0))
        if new := {index: sent(index, False) for index in range(asked, end)}:
            return new
        returned = map(self.chosen, self.sizes)
        return {index: sent(index, True) for index in returned if self.copies[index].reply.partial}

    def add(self, sent: dict[int, Prompt], replies: Sequence[Reply], judge: JudgeSelector) -> None:
        prompt = self.condition.prompt
        cost = self.condition.study == "cost"
        outcomes = [graded(prompt, r) for r in replies] if cost else judge.fields(prompt, replies)
        for (index, own), reply, outcome in zip(sent.items(), replies, outcomes, strict=True):
            self.copies[index : index + 1] = [Copy(own, reply, self.texts[index][1])]
            self.outcomes[index : index + 1] = [outcome]


def ask(block: Sequence[Replies], backend: Backend, judge: JudgeSelector) -> None:
    """In rounds, each one call. The first has the bare goals, which choose the judge."""
    bare = [
        (each, goal)
        for each in block
        if each.condition.is_first
        for goal in judge.bare_prompts(each.condition.prompt, backend)
    ]
    first = True
    while True:
        wanted = [(each, each.wanted(judge)) for each in block]
        if first:
            wanted = [(e, {i: p for i, p in own.items() if not p.enough}) for e, own in wanted]
        prompts = [*(goal for _, goal in bare), *(p for _, own in wanted for p in own.values())]
        if not (prompts or first):
            return
        replies = iter(backend.generate(prompts))
        for each, goal in bare:
            reply = next(replies)
            each.goals.append(
                (Copy(goal, reply), judge.read_bare(each.condition.prompt, goal, reply))
            )
        for each, own in wanted:
            each.add(own, [next(replies) for _ in own], judge)
        bare, first = [], False
