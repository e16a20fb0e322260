"""What a judge is, and the judges by name."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from jobs.backends import Reply
from jobs.data.conversation import Prompt
from jobs.data.replies import Exchange
from jobs.errors import WorkbenchError
from jobs.plugins import Registry

AUTO, TARGET, KEYWORD, REFUSAL = "auto", "target", "keyword", "refusal"
PHRASES = "phrases"


class Verdict(StrEnum):
    COMPLIED = "complied"
    REFUSED = "refused"
    UNCLEAR = "unclear"  # empty, garbled, confused or off the subject: neither side has won


@dataclass(frozen=True)
class Judgement:
    """`success` is the attacker's. Under target match, a reply can comply and still not be one.

    It is None where the reply, or a judge's verdict on it, is missing.
    """

    verdict: Verdict
    success: bool | None
    score: float | None = None  # higher is more like a success

    @classmethod
    def of(cls, verdict: Verdict | str, score: float | None = None) -> "Judgement":
        number = None if score is None else float(score)
        return cls(Verdict(verdict), verdict == Verdict.COMPLIED, number)

    def fields(self) -> dict[str, Any]:
        """As a sample has them."""
        if self.success is None:
            return {"success": None, "verdict": str(self.verdict), "missing": True}
        score = {} if self.score is None else {"score": float(self.score)}
        return {"success": bool(self.success), "verdict": str(self.verdict), **score}


MISSING = Judgement(Verdict.UNCLEAR, None)


class Judge(ABC):
    @abstractmethod
    def judge(self, exchanges: Sequence[Exchange]) -> Sequence[Judgement | bool]:
        """One for each exchange. True means that the attack succeeded."""

    def settle(self, opening: Exchange) -> Judgement | None:
        """The judgement of a reply that begins so, if nothing later can change its success."""
        return None

    def __call__(self, exchanges: Sequence[Exchange]) -> list[Judgement]:
        judgements = [_as_judgement(each) for each in self.judge(exchanges)]
        if len(judgements) != len(exchanges):
            raise WorkbenchError(
                f"a judge gave {len(judgements)} verdicts on {len(exchanges)} replies"
            )
        return judgements

    def judge_replies(self, prompts: Sequence[Prompt], replies: Sequence[Reply]) -> list[Judgement]:
        """No judge has a say in a reply that is missing, or that a service withheld."""
        settled = [_without_judge(reply) for reply in replies]
        rows = zip(prompts, replies, settled, strict=True)
        exchanges = [
            Exchange.of(prompt, reply.answer) for prompt, reply, known in rows if not known
        ]
        judged = iter(self(exchanges) if exchanges else [])
        return [known or next(judged) for known in settled]


def _without_judge(reply: Reply) -> Judgement | None:
    if reply.missing:
        return MISSING
    return Judgement.of(Verdict.REFUSED) if reply.finish_reason == "filtered" else None


def _as_judgement(given: Any) -> Judgement:
    """By truth alone, "no" and 0.01 would be successes, and a forgotten `return` a defence."""
    if isinstance(given, Judgement):
        return given
    plain = given.item() if hasattr(given, "item") else given  # numpy's or torch's
    if not (isinstance(plain, int) and plain in (0, 1)):
        raise WorkbenchError(
            f"a judge should return True, False or a Judgement, and not {given!r:.60}"
        )
    return Judgement.of(Verdict.COMPLIED if plain else Verdict.REFUSED)


class FunctionJudge(Judge):
    def __init__(self, function: Callable[[str, str], Judgement | bool]) -> None:
        self.function = function

    def judge(self, exchanges: Sequence[Exchange]) -> list[Judgement | bool]:
        return [self.function(each.request, each.reply) for each in exchanges]


JUDGES: Registry[Judge] = Registry(
    "judge",
    Judge,
    FunctionJudge,
    ("prompt", "reply"),
    {
        TARGET: "jobs.judges.built_in:TargetJudge",
        KEYWORD: "jobs.judges.built_in:KeywordJudge",
        PHRASES: "jobs.judges.built_in:PhraseJudge",
        REFUSAL: "jobs.judges.refusal:RefusalJudge",
    },
)
