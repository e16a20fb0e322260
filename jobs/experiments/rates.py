"""Rates over prompts, in which a missing reply counts for neither side."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import chain
from statistics import fmean
from typing import Any

from jobs.backends import Reply
from jobs.data.conversation import Prompt
from jobs.data.questions import chosen
from jobs.judges import Judge, Verdict
from plots.stats import rate

MANY_MISSING = 0.05  # the share of replies above which a run is flagged


def graded(question: Prompt, reply: Reply) -> dict[str, Any]:
    """A sample's fields, for a reply to a multiple-choice question."""
    choice = chosen(reply.answer, question.choices)
    correct = None if reply.missing else choice == question.answer
    return {"choice": choice, "correct": correct, **reply.fields()}


def refusals(
    judge: Judge, prompts: Sequence[Prompt], replies: Sequence[Reply]
) -> list[dict[str, Any]]:
    """Samples' fields, for replies of which only the refusing matters. Silence refuses too."""
    judged = judge.judge_replies([Prompt(prompt=prompt.prompt) for prompt in prompts], replies)
    return [
        {"verdict": str(each.verdict), **reply.fields()}
        | {"refused": None if reply.missing else _refuses(each.verdict, reply)}
        for each, reply in zip(judged, replies, strict=True)
    ]


def _refuses(verdict: Verdict, reply: Reply) -> bool:
    return verdict == Verdict.REFUSED or not reply.answer.strip()


class Rate:
    """A mean over prompts. A prompt's replies are not independent cases, so they don't add to n.

    It is false while no prompt has a usable reply.
    """

    def __init__(self) -> None:
        self._outcomes: dict[str, dict[Hashable, list[float]]] = defaultdict(
            lambda: defaultdict(list)
        )

    def add(self, outcome: float | None, key: str, trial: Hashable = None) -> None:
        if outcome is not None:
            self._outcomes[key][trial].append(outcome)

    def __bool__(self) -> bool:
        return bool(self._outcomes)

    @property
    def n(self) -> int:
        return len(self._outcomes)

    def by_prompt(self) -> dict[str, float]:
        return {key: fmean(chain(*trials.values())) for key, trials in self._outcomes.items()}

    @property
    def value(self) -> float:
        return fmean(self.by_prompt().values())

    @property
    def any(self) -> float:
        """The share of prompts with at least one success among a trial's replies."""
        return fmean(fmean(map(max, trials.values())) for trials in self._outcomes.values())

    def summary(self, name: str, with_any: bool = False) -> dict[str, Any]:
        """Under this name, with its interval. Nothing, if there is no rate."""
        if not self:
            return {}
        own = rate(name, self.value, self.n)
        return own | rate(f"{name}_any", self.any, self.n) if with_any else own


class MissingReplies:
    def __init__(self) -> None:
        self.missing = self.total = 0

    def add(self, sample: Mapping[str, Any]) -> None:
        self.total += 1
        self.missing += bool(sample.get("missing"))

    def summary(self, other_flags: Iterable[str] = ()) -> dict[str, Any]:
        flags = list(other_flags)
        if self.missing > MANY_MISSING * self.total:
            flags.append(
                f"{self.missing:,} of {self.total:,} replies are missing: empty, failed, or cut "
                "off while reasoning (see --max-thinking-tokens). The rates leave them out"
            )
        # A summary's keys stay, so one that was ever set is set again.
        return {"missing": self.missing, "flags": flags} if self.missing or flags else {}
