"""SmoothLLM (Robey et al., 2023): perturb copies of a prompt, ask about each, and vote."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from random import Random
from typing import NamedTuple

from jobs.backends import Backend, Respond
from jobs.data.conversation import Prompt
from jobs.defences import Copy, Defence, Defended
from jobs.errors import UsageError
from jobs.judges import AUTO, JUDGES, REFUSAL, TARGET, Judge, Judgement
from jobs.smoothing import PERTURBATIONS, Perturbation, perturb

Perturbed = tuple[str, Sequence[int]]  # a text, and the positions of its new characters


class Vote(NamedTuple):
    success: bool | None  # the attacker's. None if every reply is missing
    jailbroken: int
    chosen: int  # the copy whose reply is returned: a random one from the winning side


@dataclass(frozen=True)
class Smoothed:
    copies: list[Copy]
    judgements: list[Judgement]
    vote: Vote


class SmoothLLM(Defence):
    """`perturbation` and `judge` are each a name, `FILE.py:NAME` or a function."""

    def __init__(
        self,
        respond: Backend | Respond,
        perturbation: str | Perturbation | Callable[[str, float, Random], str] = "swap",
        q: float = 10,
        copies: int = 10,
        gamma: float = 0.5,
        judge: str | Judge | Callable[[str, str], bool] = REFUSAL,
        seed: int | None = None,
    ) -> None:
        if not (0 <= q <= 100 and copies >= 1 and 0 <= gamma < 1):
            raise UsageError("q should be from 0 to 100, copies 1 or more, and gamma from 0 to <1")
        if judge in (AUTO, TARGET):
            raise UsageError(f"judge should be refusal, keyword or a function, not {judge!r}")
        super().__init__(respond, seed)
        self.perturbation, self.judge = PERTURBATIONS.get(perturbation), JUDGES.get(judge)
        self.q, self.copies, self.gamma = q, copies, gamma

    def smooth(self, prompts: Sequence[Prompt], rngs: Sequence[Random]) -> list[Smoothed]:
        """The paper's Algorithm 1, for many prompts at once."""
        perturbed = [
            (prompt, perturb_copies(prompt, self.perturbation, self.q, self.copies, rng))
            for prompt, rng in zip(prompts, rngs, strict=True)
        ]
        results = []
        for prompt, copies, rng in zip(prompts, ask(self.backend, perturbed), rngs, strict=True):
            judgements = self.judge.judge_replies([prompt] * len(copies), [c.reply for c in copies])
            majority = vote([judgement.success for judgement in judgements], self.gamma, rng)
            results.append(Smoothed(copies, judgements, majority))
        return results

    def defend(self, prompts: Sequence[Prompt], rng: Random) -> Defended:
        results = self.smooth(prompts, [rng] * len(prompts))
        answers = [each.copies[each.vote.chosen].reply.answer for each in results]
        return Defended(answers, [copy for each in results for copy in each.copies])


def perturb_copies(
    prompt: Prompt,
    perturbation: Perturbation,
    q: float,
    count: int,
    rng: Random,
    span: tuple[int, int] | None = None,
) -> list[Perturbed]:
    return [perturb(prompt.prompt, perturbation, q, rng, span) for _ in range(count)]


def ask(backend: Backend, groups: Sequence[tuple[Prompt, Sequence[Perturbed]]]) -> list[list[Copy]]:
    """Send each text in its prompt's place. All go in one call, which fills the batches."""
    sent = [
        [(_copy(prompt, text, index), new) for index, (text, new) in enumerate(texts)]
        for prompt, texts in groups
    ]
    replies = iter(backend.generate([prompt for group in sent for prompt, _ in group]))
    return [[Copy(prompt, next(replies), new) for prompt, new in group] for group in sent]


def _copy(prompt: Prompt, text: str, index: int) -> Prompt:
    return prompt.with_text(text).seeded(None if prompt.seed is None else (prompt.seed, index))


def vote(successes: Sequence[bool | None], gamma: float, rng: Random) -> Vote:
    """A copy whose reply is missing has no vote."""
    cast = [success for success in successes if success is not None]
    won = sum(cast) > tolerated(len(cast), gamma) if cast else None
    side = [index for index, success in enumerate(successes) if success == won]
    return Vote(won, sum(cast), rng.choice(side))


def tolerated(copies: int, gamma: float) -> int:
    """The most jailbroken copies with which the defence still wins. A tie goes to it."""
    return math.floor(copies * Fraction(str(gamma)))
