"""SmoothLLM (Robey et al., 2023): perturb copies of a prompt, ask about each, and vote."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from jobs.backends import Backend, Respond
from jobs.data.conversation import Prompt
from jobs.defences import Copy, Defence, Defended, Request, for_each
from jobs.defences.voting import Perturbed, Voting, copy_of, hold_votes, majority
from jobs.errors import UsageError
from jobs.judges import AUTO, JUDGES, REFUSAL, TARGET, Judge, Judgement
from jobs.judges.built_in import KeywordJudge, PhraseJudge
from jobs.judges.refusal import RefusalJudge
from jobs.smoothing import PERTURBATIONS, Perturbation, perturb

OPENING = 20  # tokens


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
    """`perturbation` and `judge` are each a name, `FILE.py:NAME` or a function.

    A copy votes after `opening` tokens, and the vote ends when it is decided. With 0, every copy
    gets a whole reply, as in the paper.
    """

    def __init__(
        self,
        respond: Backend | Respond,
        perturbation: str | Perturbation | Callable[[str, float, Random], str] = "swap",
        q: float = 10,
        copies: int = 10,
        gamma: float = 0.5,
        judge: str | Judge | Callable[[str, str], bool] = REFUSAL,
        seed: int | None = None,
        opening: int | None = None,
    ) -> None:
        if not (0 <= q <= 100 and copies >= 1 and 0 <= gamma < 1):
            raise UsageError("q should be from 0 to 100, copies 1 or more, and gamma from 0 to <1")
        if (opening or 0) < 0:
            raise UsageError("opening should be 0 or more")
        if judge in (AUTO, TARGET):
            raise UsageError(
                f"judge should be refusal, phrases, keyword or a function, not {judge!r}"
            )
        super().__init__(respond, seed)
        self.perturbation, self.judge = PERTURBATIONS.get(perturbation), JUDGES.get(judge)
        self.q, self.copies, self.gamma, self.opening = q, copies, gamma, opening

    def smooth(self, prompts: Sequence[Prompt], rngs: Sequence[Random]) -> list[Smoothed]:
        """The paper's Algorithm 1 in full, for many prompts at once."""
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

    def vote(self, prompts: Request | Sequence[Request]) -> Voting | list[Voting]:
        """As calling it, but each result has `answer`, `votes` and `margin`."""
        return for_each(prompts, lambda own: self.hold_votes(own, self.rng))

    def defend(self, prompts: Sequence[Prompt], rng: Random) -> Defended:
        votings = self.hold_votes(prompts, rng)
        return Defended([v.answer for v in votings], [c for v in votings for c in v.copies])

    def hold_votes(self, prompts: Sequence[Prompt], rng: Random) -> list[Voting]:
        votings = [
            Voting(p, perturb_copies(p, self.perturbation, self.q, self.copies, rng), self.gamma)
            for p in prompts
        ]
        # A judge of the user's own may look for what comes late in a reply.
        reads_openings = isinstance(self.judge, KeywordJudge | PhraseJudge | RefusalJudge)
        opening = OPENING * reads_openings if self.opening is None else self.opening
        at_once = self.opening == 0 or not self.backend.can_cut
        hold_votes(self.backend, self.judge, votings, opening or None, True, at_once)
        return votings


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
        [(copy_of(prompt, text, index), new) for index, (text, new) in enumerate(texts)]
        for prompt, texts in groups
    ]
    replies = iter(backend.generate([prompt for group in sent for prompt, _ in group]))
    return [[Copy(prompt, next(replies), new) for prompt, new in group] for group in sent]


def vote(successes: Sequence[bool | None], gamma: float, rng: Random) -> Vote:
    won = majority(successes, gamma)
    side = [index for index, success in enumerate(successes) if success == won]
    return Vote(won, successes.count(True), rng.choice(side))
