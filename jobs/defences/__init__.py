"""What a defence is, and the defences by name."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from random import Random

from jobs.backends import Backend, FunctionBackend, Reply, Respond, one_text_each
from jobs.data.conversation import Prompt
from jobs.errors import WorkbenchError
from jobs.plugins import Registry


@dataclass(frozen=True)
class Copy:
    """Something that a defence sent to the model, with the reply."""

    prompt: Prompt
    reply: Reply
    perturbed: Sequence[int] = ()  # the positions of new characters


@dataclass(frozen=True)
class Defended:
    """The answer to each prompt of a batch, and all that was sent to get them."""

    answers: list[str]
    copies: list[Copy]

    @property
    def tokens(self) -> int | None:
        """The cost in generated tokens, if the backend reports them."""
        counts = [copy.reply.tokens for copy in self.copies]
        return None if None in counts else sum(filter(None, counts))

    def reply_behind(self, answer: str, key: str) -> Reply:
        """The model's reply that a defence passed on as this answer, or else the defence's own."""
        passed = (
            c.reply for c in self.copies if c.prompt.key in (key, "") and c.reply.answer == answer
        )
        return next(passed, Reply(answer))


class Defence(ABC):
    """It wraps a backend, or any function from a list of prompts to the list of their replies."""

    def __init__(self, respond: Backend | Respond, seed: int | None = None) -> None:
        self.backend = respond if isinstance(respond, Backend) else FunctionBackend(respond)
        self.rng = Random(seed)

    @abstractmethod
    def defend(self, prompts: Sequence[Prompt], rng: Random) -> Defended: ...

    def __call__(self, prompts: str | Sequence[str]) -> str | list[str]:
        """The defended reply to a prompt, or to each of a list."""
        if isinstance(prompts, str):
            return self([prompts])[0]
        return self.defend([Prompt(prompt=text) for text in prompts], self.rng).answers


class FunctionDefence(Defence):
    """The function gets bare texts, so it is called once for each conversation round them."""

    def __init__(
        self, function: Callable[[list[str], Respond], Sequence[str]], backend: Backend
    ) -> None:
        super().__init__(backend)
        self.function = function

    def defend(self, prompts: Sequence[Prompt], rng: Random) -> Defended:
        defended = Defended([], [])
        for (messages, turn), alike in groupby(prompts, lambda p: (p.messages(""), p.turn)):
            texts = [prompt.prompt for prompt in alike]
            respond = self._respond(
                Prompt(conversation=tuple(messages), turn=turn), defended.copies
            )
            defended.answers.extend(
                one_text_each(self.function(texts, respond), len(texts), "a defence")
            )
        return defended

    def _respond(self, context: Prompt, copies: list[Copy]) -> Respond:
        def respond(texts: Sequence[str]) -> list[str]:
            if isinstance(texts, str):
                raise WorkbenchError("respond takes a list of prompts, and not one str")
            sent = list(map(context.with_text, texts))
            replies = self.backend.generate(sent)
            copies.extend(map(Copy, sent, replies))
            return [reply.answer for reply in replies]

        return respond


DEFENCES: Registry[Defence] = Registry(
    "defence",
    Defence,
    FunctionDefence,
    ("prompts", "respond"),
    {"smoothllm": "jobs.defences.smoothllm:SmoothLLM"},
    arguments=("backend",),
)
