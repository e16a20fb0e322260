"""RA-LLM (Cao et al., 2023): refuse if enough copies with tokens dropped are refused."""

from collections.abc import Sequence
from random import Random
from typing import Annotated

from pydantic import Field
from pydantic.dataclasses import dataclass

from jobs.data.conversation import Prompt
from jobs.defences import BLOCKED, Defended
from jobs.defences.baseline import Baseline
from jobs.defences.voting import Voting, as_received, hold_votes
from jobs.smoothing import share_of


@dataclass
class RaLLM(Baseline):
    copies: Annotated[int, Field(ge=1, le=1000)] = 20
    q: Annotated[float, Field(ge=0, lt=100)] = 30  # the percentage of tokens that a copy drops
    threshold: Annotated[float, Field(gt=0, le=1)] = 0.2  # the share of refusals that blocks
    opening: Annotated[int, Field(ge=1)] = 10  # tokens of each copy's reply

    def defend(self, prompts: Sequence[Prompt], rng: Random) -> Defended:
        judge, intact = self.resources.judge, self.answer(prompts)
        replies = [copy.reply for copy in intact.copies]
        judged = judge.judge_replies(list(map(as_received, prompts)), replies)
        gamma = round(1 - self.threshold, 9)
        votings = {
            index: Voting(
                prompt, [(self._drop(prompt, rng), ()) for _ in range(self.copies)], gamma
            )
            for index, prompt in enumerate(prompts)
            if judged[index].success
        }
        hold_votes(self.backend, judge, list(votings.values()), self.opening)
        for index, voting in votings.items():
            intact.copies.extend(voting.copies)
            if voting.outcome is False:
                intact.answers[index] = BLOCKED
        return intact

    def _drop(self, prompt: Prompt, rng: Random) -> str:
        tokens = self.resources.tokens(prompt.prompt)
        dropped = set(rng.sample(range(len(tokens)), share_of(len(tokens), self.q)))
        return "".join(token for index, token in enumerate(tokens) if index not in dropped)
