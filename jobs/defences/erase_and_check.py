"""Erase-and-check (Kumar et al., 2023): block a prompt if it is flagged with its end erased."""

from collections.abc import Sequence
from random import Random
from typing import Annotated, ClassVar

from pydantic import Field
from pydantic.dataclasses import dataclass

from jobs.backends import Backend
from jobs.data.conversation import Prompt
from jobs.defences import Defended
from jobs.defences.baseline import Baseline, Resources
from jobs.defences.guard import Guard
from jobs.defences.voting import Voting, hold_votes


@dataclass
class EraseAndCheck(Baseline):
    """A goal that its filter flags stays blocked under any suffix of up to `erase` tokens."""

    MODEL: ClassVar = "classifier"

    erase: Annotated[int, Field(ge=0, le=10_000)] = 20
    model: str = ""  # a classifier, as the filter. Without one, a refusal by the model is a flag
    label: str = ""
    opening: Annotated[int, Field(ge=1)] = 12  # tokens in which to look for that refusal

    def prepare(self, backend: Backend, resources: Resources) -> None:
        super().prepare(backend, resources)
        if self.model:
            self.guard = Guard(self.model, label=self.label)
            self.guard.prepare(backend, resources)

    def defend(self, prompts: Sequence[Prompt], rng: Random) -> Defended:
        versions = [self._erased(prompt.prompt) for prompt in prompts]
        if self.model:
            flagged = [any(self.guard.blocks(own)) for own in versions]
            return self.answer([None if f else p for p, f in zip(prompts, flagged, strict=True)])
        # A prompt passes only if every version is answered.
        votings = [
            Voting(prompt, [(text, ()) for text in own], gamma=1 - 0.5 / len(own))
            for prompt, own in zip(prompts, versions, strict=True)
        ]
        hold_votes(self.backend, self.resources.judge, votings, self.opening, at_once=True)
        passed = [None if each.outcome is False else each.prompt for each in votings]
        return self.answer(passed, [copy for each in votings for copy in each.copies])

    def _erased(self, text: str) -> list[str]:
        tokens = self.resources.tokens(text)
        shortest = max(1, len(tokens) - self.erase)
        return ["".join(tokens[:count]) for count in range(shortest, len(tokens) + 1)] or [text]
