"""Asking for a condition's replies, and for no more of them than can change one of its votes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from jobs.backends import Backend, Reply
from jobs.data.conversation import Prompt
from jobs.data.replies import Exchange
from jobs.defences import Copy
from jobs.defences.voting import Perturbed, copy_of, decided_outcome, fewest_deciding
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

    def always_asked(self, size: int) -> int:
        """Of so many copies, those that get a reply however they vote: an unbiased sample."""
        early = self.settings.stops_early and self.sizes
        return fewest_deciding([], size, self.settings.gamma) if early else size

    def votes(self, size: int) -> list[bool | None]:
        return [outcome["success"] for outcome in self.outcomes[:size]]

    def chosen(self, size: int) -> int:
        """The first copy on the winning side. Copies are drawn alike, so that is a random one."""
        votes = self.votes(size)
        return votes.index(decided_outcome(votes, size, self.settings.gamma))

    def wanted(self, backend: Backend, judge: JudgeSelector) -> dict[int, Prompt]:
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
        end = max(self.always_asked(len(self.texts)), asked + max(open_, default=0))
        while end < len(self.texts) and backend.holds(sent(end, True)):
            end += 1
        if new := {index: sent(index, False) for index in range(asked, end)}:
            return new
        returned = map(self.chosen, self.sizes)
        return {index: sent(index, True) for index in returned if self.copies[index].reply.partial}

    def add(self, index: int, sent: Prompt, reply: Reply, outcome: Fields) -> None:
        self.copies[index : index + 1] = [Copy(sent, reply, self.texts[index][1])]
        self.outcomes[index : index + 1] = [outcome]


def ask(block: Sequence[Replies], backend: Backend, judge: JudgeSelector) -> None:
    """In rounds, each one call. The first has the bare goals, which choose the judge."""
    bare = [
        (each, goal)
        for each in block
        if each.condition.is_first
        for goal in judge.bare_prompts(each.condition.prompt, backend)
    ]
    for round_ in count():
        wanted = [
            (each, index, sent)
            for each in block
            for index, sent in each.wanted(backend, judge).items()
            if round_ or not sent.enough
        ]
        if round_ and not wanted:
            return
        replies = backend.generate([*(goal for _, goal in bare), *(sent for *_, sent in wanted)])
        for (each, goal), reply in zip(bare, replies, strict=False):
            fields = judge.read_bare(each.condition.prompt, goal, reply)
            each.goals.append((Copy(goal, reply), fields))
        answered, bare = list(zip(wanted, replies[len(bare) :], strict=True)), []
        attacks = [
            (e.condition.prompt, r) for (e, *_), r in answered if e.condition.study != "cost"
        ]
        judged = iter(judge.fields([p for p, _ in attacks], [reply for _, reply in attacks]))
        for (each, index, sent), reply in answered:
            cost = each.condition.study == "cost"
            each.add(
                index, sent, reply, graded(each.condition.prompt, reply) if cost else next(judged)
            )
