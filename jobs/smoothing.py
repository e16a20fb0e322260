"""SmoothLLM: perturb copies of a prompt, ask the model about each, and let the replies vote."""

import math
import string
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from random import Random
from typing import Literal, get_args

from jobs.data.replies import Exchange
from jobs.errors import UsageError, WorkbenchError
from jobs.judges import RULES, Judge, Ruling, Verdict

Perturbation = Literal["swap", "insert", "patch"]

ALPHABET = string.printable


def share_of(length: int, q: float) -> int:
    """⌊length × q / 100⌋, without the rounding of floats."""
    return math.floor(length * Fraction(str(q)) / 100)


def perturb_items[Symbol](
    items: Sequence[Symbol], kind: Perturbation, q: float, alphabet: Sequence[Symbol], rng: Random
) -> tuple[list[Symbol], list[int]]:
    """A copy with q percent new items, and where in the copy they are."""
    count = share_of(len(items), q)
    if kind == "patch":
        start = rng.randint(0, len(items) - count)
        places = list(range(start, start + count))
    else:
        places = sorted(rng.sample(range(len(items)), count))
    copy = list(items)
    if kind == "insert":
        for place in reversed(places):  # from the end, so that places stay those of the original
            copy.insert(place + 1, rng.choice(alphabet))
        return copy, [place + 1 + earlier for earlier, place in enumerate(places)]
    for place in places:
        copy[place] = rng.choice(alphabet)
    return copy, places


def perturb(
    text: str, kind: Perturbation, q: float, rng: Random, span: tuple[int, int] | None = None
) -> tuple[str, list[int]]:
    """The text, or only its `span`, perturbed, and the positions of the new characters."""
    start, end = span or (0, len(text))
    copy, places = perturb_items(text[start:end], kind, q, ALPHABET, rng)
    return text[:start] + "".join(copy) + text[end:], [start + place for place in places]


def tolerated(copies: int, gamma: float) -> int:
    """The most jailbroken copies with which the defence still wins. A tie goes to it."""
    return math.floor(copies * Fraction(str(gamma)))


@dataclass(frozen=True)
class Vote:
    success: bool  # the attacker's
    jailbroken: int
    chosen: int  # the copy whose reply is returned: a random one from the winning side


def vote(successes: Sequence[bool], gamma: float, rng: Random) -> Vote:
    won = sum(successes) > tolerated(len(successes), gamma)
    side = [index for index, success in enumerate(successes) if success == won]
    return Vote(won, sum(successes), rng.choice(side))


class SmoothLLM:
    """The defence, round any function from a list of prompts to the list of their replies.

    `judge` is `refusal`, `keyword`, or a function of a prompt and a reply that says whether the
    reply is jailbroken.
    """

    def __init__(
        self,
        respond: Callable[[list[str]], Sequence[str]],
        perturbation: Perturbation = "swap",
        q: float = 10,
        copies: int = 10,
        gamma: float = 0.5,
        judge: str | Callable[[str, str], bool] = "refusal",
        seed: int | None = None,
    ) -> None:
        if perturbation not in get_args(Perturbation):
            raise UsageError(f"perturbation should be swap, insert or patch, not {perturbation!r}")
        if not (0 <= q <= 100 and copies >= 1 and 0 <= gamma < 1):
            raise UsageError("q should be from 0 to 100, copies 1 or more, and gamma from 0 to <1")
        if isinstance(judge, str) and judge not in ("refusal", "keyword"):
            raise UsageError(f"judge should be refusal, keyword or a function, not {judge!r}")
        self.respond, self.perturbation = respond, perturbation
        self.q, self.copies, self.gamma = q, copies, gamma
        self.judge: Judge = RULES[judge] if isinstance(judge, str) else _as_judge(judge)
        self.rng = Random(seed)

    def __call__(self, prompts: str | Sequence[str]) -> str | list[str]:
        """The defended reply to a prompt, or to each of a list. All copies go in one call."""
        if isinstance(prompts, str):
            return self([prompts])[0]
        copies = [
            perturb(prompt, self.perturbation, self.q, self.rng)[0]
            for prompt in prompts
            for _ in range(self.copies)
        ]
        replies = self.respond(copies)
        if isinstance(replies, str) or len(replies) != len(copies):
            raise WorkbenchError("respond should return a list with one reply for each prompt")
        answers = []
        for index, prompt in enumerate(prompts):
            own = replies[index * self.copies : (index + 1) * self.copies]
            rulings = self.judge([Exchange(prompt, reply) for reply in own])
            answers.append(own[vote([r.success for r in rulings], self.gamma, self.rng).chosen])
        return answers


def _as_judge(jailbroken: Callable[[str, str], bool]) -> Judge:
    return lambda exchanges: [
        Ruling.of(Verdict.COMPLIED if jailbroken(each.request, each.reply) else Verdict.REFUSED)
        for each in exchanges
    ]
