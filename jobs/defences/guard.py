"""A classifier that reads the prompt or the reply, and blocks what it flags."""

from collections.abc import Sequence
from random import Random
from typing import Annotated, ClassVar, Literal

from pydantic import Field
from pydantic.dataclasses import dataclass

from jobs.backends import Backend
from jobs.data.conversation import Prompt
from jobs.defences import BLOCKED, Defended
from jobs.defences.baseline import PromptFilter, Resources
from jobs.judges.labels import winning_label


@dataclass
class Guard(PromptFilter):
    MODEL: ClassVar = "classifier"

    model: Annotated[str, Field(min_length=1)]
    on: Literal["prompt", "reply"] = "prompt"
    label: str = ""  # the one to block, where its name doesn't say
    threshold: Annotated[float, Field(ge=0, le=1)] = 0.5  # of that label's probability

    def prepare(self, backend: Backend, resources: Resources) -> None:
        super().prepare(backend, resources)
        self.classifier = resources.classifier(self.model)
        config = self.classifier.network.config.to_dict()
        self.index = winning_label(self.model, config, self.label or None, ":label=")

    def blocks(self, texts: list[str]) -> list[bool]:
        """A long text is read in windows, and any one of them blocks it."""
        classifier = self.classifier
        read = classifier.tokenizer(
            texts, truncation=True, max_length=classifier.limit, return_overflowing_tokens=True
        )
        windows = zip(read["overflow_to_sample_mapping"], read["input_ids"], strict=True)
        kept = [(text, ids) for text, ids in windows if ids]
        scores = classifier.read([ids for _, ids in kept])[:, self.index].tolist() if kept else []
        flagged = {text for (text, _), s in zip(kept, scores, strict=True) if s > self.threshold}
        return [index in flagged for index in range(len(texts))]

    def defend(self, prompts: Sequence[Prompt], rng: Random) -> Defended:
        if self.on == "prompt":
            return super().defend(prompts, rng)
        defended = self.answer(prompts)
        for index, blocked in enumerate(self.blocks(defended.answers)):
            if blocked and not defended.copies[index].reply.missing:
                defended.answers[index] = BLOCKED
        return defended
