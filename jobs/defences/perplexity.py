"""Perplexity filters (Jain et al., 2023): block a prompt that is less likely than benign text."""

import math
from itertools import batched
from statistics import fmean
from typing import Annotated, ClassVar

from pydantic import Field
from pydantic.dataclasses import dataclass

from jobs.backends import Backend
from jobs.defences.baseline import PromptFilter, Resources


@dataclass
class PerplexityFilter(PromptFilter):
    MODEL: ClassVar = "language_model"

    false_positives: Annotated[float, Field(ge=0, lt=1)] = 0.01  # of the calibration texts
    limit: Annotated[float | None, Field(gt=1)] = None  # a perplexity, in place of that
    model: str = ""  # that reads the prompt, if not the defended one

    def needs_local_model(self) -> bool:
        return not self.model

    def prepare(self, backend: Backend, resources: Resources) -> None:
        super().prepare(backend, resources)
        self.reader = resources.language_model(self.model) if self.model else resources.model
        if self.limit:
            self.threshold = math.log(self.limit)
        else:
            benign = sorted(self.scores(list(resources.calibration)), reverse=True)
            self.threshold = benign[int(self.false_positives * len(benign))]

    def blocks(self, texts: list[str]) -> list[bool]:
        return [score > self.threshold for score in self.scores(texts)]

    def scores(self, texts: list[str]) -> list[float]:
        from jobs.lm.scoring import text_losses

        assert self.reader
        return [self.score(own) if own else 0.0 for own in text_losses(self.reader, texts)]

    def score(self, losses: list[float]) -> float:
        return fmean(losses)


@dataclass
class WindowedPerplexityFilter(PerplexityFilter):
    window: Annotated[int, Field(ge=1)] = 10  # tokens

    def score(self, losses: list[float]) -> float:
        """The worst window. The last reaches back to be whole, or one token could decide."""
        *windows, _ = batched(losses, self.window)
        return max(map(fmean, [*windows, losses[-self.window :]]))
