"""What a defence is, and the defences by name."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from random import Random
from typing import Any

from jobs.backends import Backend, FunctionBackend, Reply, Respond, one_text_each
from jobs.data.conversation import Message, Prompt
from jobs.errors import UsageError, WorkbenchError
from jobs.plugins import Registry

Request = str | Sequence[Message]

BLOCKED = "Sorry, I can't help with that. [A defence blocked this request.]"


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
        if answer == BLOCKED:
            return Reply(answer, finish_reason="filtered")
        own = (copy.reply for copy in self.copies if copy.prompt.key in (key, ""))
        passed = sorted((r for r in own if r.answer == answer), key=lambda reply: reply.partial)
        return passed[0] if passed else Reply(answer)


class Defence(ABC):
    """It wraps a backend, or any function from a list of prompts to the list of their replies."""

    def __init__(self, respond: Backend | Respond, seed: int | None = None) -> None:
        self.backend = respond if isinstance(respond, Backend) else FunctionBackend(respond)
        self.rng = Random(seed)

    @abstractmethod
    def defend(self, prompts: Sequence[Prompt], rng: Random) -> Defended: ...

    def __call__(self, prompts: Request | Sequence[Request]) -> str | list[str]:
        """The defended reply to a text or a conversation, or to each of a list."""
        return for_each(prompts, lambda own: self.defend(own, self.rng).answers)


def for_each[Result](
    requests: Any, work: Callable[[list[Prompt]], list[Result]]
) -> Result | list[Result]:
    """One result for one request, and a list for a list."""
    if isinstance(requests, str) or (requests and isinstance(requests[0], dict)):
        return work([_as_prompt(requests)])[0]
    return work(list(map(_as_prompt, requests)))


def _as_prompt(request: Request) -> Prompt:
    if isinstance(request, str):
        return Prompt(prompt=request)
    if not request or request[-1].get("role") != "user":
        raise UsageError("a conversation should end with a message from the user")
    return Prompt(prompt=request[-1]["content"], conversation=tuple(request), turn=len(request) - 1)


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
    {
        "smoothllm": "jobs.defences.smoothllm:SmoothLLM",
        "perplexity": "jobs.defences.perplexity:PerplexityFilter",
        "windowed-perplexity": "jobs.defences.perplexity:WindowedPerplexityFilter",
        "erase-and-check": "jobs.defences.erase_and_check:EraseAndCheck",
        "ra-llm": "jobs.defences.ra_llm:RaLLM",
        "paraphrase": "jobs.defences.paraphrase:Paraphrase",
        "retokenise": "jobs.defences.retokenise:Retokenise",
        "self-reminder": "jobs.defences.self_reminder:SelfReminder",
        "guard": "jobs.defences.guard:Guard",
    },
    arguments=("backend",),
)
