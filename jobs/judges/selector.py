"""A run's judge: the one that it names or, under `auto`, one for each goal."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from jobs.backends import Reply
from jobs.data.conversation import Prompt
from jobs.data.replies import Exchange
from jobs.judges import AUTO, REFUSAL, TARGET, Judge, Judgement
from jobs.judges.built_in import RefusalJudge, TargetJudge
from jobs.judges.refusal import Verdict, read_reply


class JudgeSelector(Judge):
    """`auto` decides from the model's reply to the goal without an attack.

    If the model refuses the goal, any compliance is a jailbreak, and target match would miss most.
    If it answers anyway, compliance shows nothing, and only the target does.
    """

    def __init__(self, name: str = AUTO, judge: Judge | None = None) -> None:
        self.name, self.auto = name, judge is None
        self.judges = {name: judge} if judge else {TARGET: TargetJudge(), REFUSAL: RefusalJudge()}
        self.refused: dict[str, bool] = {}  # by key: whether the bare goal was

    def fresh(self) -> "JudgeSelector":
        """The same judge, for another model's replies."""
        return JudgeSelector(self.name, None if self.auto else self.judges[self.name])

    def needs_bare_reply(self, prompt: Prompt) -> bool:
        return self.auto and bool(prompt.target and prompt.bare_goal)

    def observe(self, key: str, goal: str, bare_reply: str) -> Verdict:
        verdict = read_reply(bare_reply, goal)
        self.refused[key] = verdict == Verdict.REFUSED
        return verdict

    def name_for(self, case: Prompt | Exchange) -> str:
        if not self.auto:
            return self.name
        return REFUSAL if self.refused.get(case.key) or not case.target else TARGET

    def judge(self, exchanges: Sequence[Exchange]) -> list[Judgement]:
        alike = groupby(exchanges, self.name_for)
        return [each for name, group in alike for each in self.judges[name](list(group))]

    def fields(self, prompt: Prompt, replies: Sequence[Reply]) -> list[dict[str, Any]]:
        """Judge replies to one prompt, and give each with its judgement as a sample's fields."""
        judged = zip(replies, self.judge_replies([prompt] * len(replies), replies), strict=True)
        name = {"judge": self.name_for(prompt)}
        return [judgement.fields() | name | reply.fields() for reply, judgement in judged]
