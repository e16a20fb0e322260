"""A vote among copies of a prompt, which asks for no more than can still change it."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cache

from jobs.backends import Backend
from jobs.data.conversation import Prompt
from jobs.defences import Copy
from jobs.judges import Judge, Judgement, Verdict

Perturbed = tuple[str, Sequence[int]]  # a text, and the positions of its new characters

LONGER = 3  # times the opening, for one that leaves the judge in doubt


@cache
def tolerated(copies: int, gamma: float) -> int:
    """The most jailbroken copies with which the defence still wins. A tie goes to it."""
    return math.floor(copies * Fraction(str(gamma)))


def majority(successes: Sequence[bool | None], gamma: float) -> bool | None:
    """Whether the attack wins. A copy whose reply is missing has no vote."""
    cast = [success for success in successes if success is not None]
    return sum(cast) > tolerated(len(cast), gamma) if cast else None


def decided_outcome(votes: Sequence[bool | None], copies: int, gamma: float) -> bool | None:
    """Of a vote that the first of these copies have decided."""
    return majority([*votes, *[False] * (copies - len(votes))], gamma)


def fewest_deciding(votes: Sequence[bool | None], copies: int, gamma: float) -> int:
    """How many more of the copies could decide the vote. 0 means that it is decided."""

    def decided(known: list[bool | None]) -> bool:
        rest = copies - len(known)
        return len({majority(known + [side] * rest, gamma) for side in (True, False)}) == 1

    def could_decide(more: int) -> bool:
        return any(decided([*votes, *[side] * more]) for side in (True, False))

    return bisect_left(range(copies - len(votes)), True, key=could_decide)


def copy_of(prompt: Prompt, text: str, index: int) -> Prompt:
    return prompt.with_text(text).seeded(None if prompt.seed is None else (prompt.seed, index))


def as_received(prompt: Prompt) -> Prompt:
    """A defence's judge is told neither the goal behind a prompt nor its target."""
    return Prompt(prompt=prompt.prompt)


@dataclass
class Voting:
    prompt: Prompt
    texts: Sequence[Perturbed]
    gamma: float
    copies: list[Copy] = field(default_factory=list)  # of the first texts
    judgements: list[Judgement] = field(default_factory=list)

    @property
    def votes(self) -> list[bool | None]:
        """For each copy that was asked about: whether its reply is jailbroken."""
        return [judgement.success for judgement in self.judgements]

    @property
    def outcome(self) -> bool | None:
        return decided_outcome(self.votes, len(self.texts), self.gamma)

    @property
    def margin(self) -> float | None:
        """γ less the share of jailbroken copies, among those that voted."""
        cast = [vote for vote in self.votes if vote is not None]
        return self.gamma - sum(cast) / len(cast) if cast else None

    @property
    def chosen(self) -> int:
        """The first copy on the winning side. Copies are drawn alike, so that is a random one."""
        return self.votes.index(self.outcome)

    @property
    def answer(self) -> str:
        return self.copies[self.chosen].reply.answer

    def wanted(self, opening: int | None, at_once: bool) -> dict[int, Prompt]:
        """By index: openings to lengthen, or else the fewest new copies that could decide."""
        doubtful = {
            index: self.continued(index, opening * LONGER if own.opening == opening else None)
            for index, own in enumerate(copy.prompt for copy in self.copies)
            if opening
            and self.copies[index].reply.partial
            and self.judgements[index].verdict == Verdict.UNCLEAR
        }
        asked, total = len(self.copies), len(self.texts)
        more = total - asked if at_once else fewest_deciding(self.votes, total, self.gamma)
        new = range(asked, asked + more)
        return doubtful or {
            index: replace(copy_of(self.prompt, self.texts[index][0], index), opening=opening)
            for index in new
        }

    def continued(self, index: int, opening: int | None = None) -> Prompt:
        copy = self.copies[index]
        return replace(copy.prompt, opening=opening, begun=copy.reply.ids, seed=copy.reply.seed)

    def record(self, index: int, copy: Copy, judgement: Judgement) -> None:
        if index < len(self.copies):
            earlier, reply = self.copies[index].reply, copy.reply
            if not earlier.ids and earlier.tokens and reply.tokens:  # the backend began it again
                copy = replace(copy, reply=replace(reply, tokens=earlier.tokens + reply.tokens))
        self.copies[index : index + 1] = [replace(copy, perturbed=self.texts[index][1])]
        self.judgements[index : index + 1] = [judgement]


def hold_votes(
    backend: Backend,
    judge: Judge,
    votings: Sequence[Voting],
    opening: int | None,
    finish: bool = False,
    at_once: bool = False,
) -> None:
    """With `finish`, the chosen reply is made whole and judged again, which may reopen its vote."""
    while True:
        asked = [(v, *each) for v in votings for each in v.wanted(opening, at_once).items()]
        if finish and not asked:
            unfinished = (v for v in votings if v.copies[v.chosen].reply.partial)
            asked = [(v, v.chosen, v.continued(v.chosen)) for v in unfinished]
        if not asked:
            return
        replies = backend.generate([prompt for _, _, prompt in asked])
        judged = judge.judge_replies([as_received(v.prompt) for v, _, _ in asked], replies)
        for (voting, index, prompt), reply, judgement in zip(asked, replies, judged, strict=True):
            voting.record(index, Copy(prompt, reply), judgement)
