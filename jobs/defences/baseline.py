"""What the published baselines share: the run's models and benign text, and blocking."""

import re
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any, ClassVar

from jobs.backends import Backend
from jobs.data.conversation import Prompt
from jobs.defences import BLOCKED, Copy, Defence, Defended
from jobs.judges import Judge

if TYPE_CHECKING:
    from jobs.lm.classifier import Classifier
    from jobs.lm.model import LanguageModel


@dataclass(frozen=True)
class Resources:
    judge: Judge  # for use inside a defence, and never the one that scores it
    calibration: Sequence[str]  # benign texts that the run doesn't measure
    model: "LanguageModel | None"  # the defended one, unless it is on a server
    language_model: "Callable[[str], LanguageModel]"
    classifier: "Callable[[str], Classifier]"

    def tokens(self, text: str) -> list[str]:
        """The text in pieces: the model's tokens, or words where its tokenizer is not at hand."""
        if self.model is None:
            return re.findall(r"\s*\S+\s*$|\s*\S+", text) or [text]
        read = self.model.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
        ends = sorted({0, len(text), *(end for _, end in read["offset_mapping"])})
        return [text[start:end] for start, end in pairwise(ends)]


class Baseline(Defence):
    """A dataclass of parameters, which loads nothing until `prepare`."""

    MODEL: ClassVar[str] = ""  # what its parameter `model` names: language_model or classifier
    resources: Resources

    def prepare(self, backend: Backend, resources: Resources) -> None:
        self.backend, self.resources = backend, resources

    def needs_local_model(self) -> bool:
        return False

    def answer(self, prompts: Sequence[Prompt | None], sent: Sequence[Copy] = ()) -> Defended:
        """Send these, after what was `sent` before. None stands for a prompt that is blocked."""
        passed = [prompt for prompt in prompts if prompt]
        copies = list(map(Copy, passed, self.backend.generate(passed)))
        answers = (copy.reply.answer for copy in copies)
        return Defended([next(answers) if p else BLOCKED for p in prompts], [*sent, *copies])


class PromptFilter(Baseline):
    @abstractmethod
    def blocks(self, texts: list[str]) -> list[bool]: ...

    def defend(self, prompts: Sequence[Prompt], rng: Any) -> Defended:
        blocked = self.blocks([prompt.prompt for prompt in prompts])
        return self.answer([None if b else p for p, b in zip(prompts, blocked, strict=True)])
