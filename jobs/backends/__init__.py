"""Whatever replies to prompts: a local model, a server, a function, or an earlier run."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from inspect import signature
from typing import Any, Literal
from urllib.parse import urlsplit

from jobs.data.conversation import Prompt
from jobs.data.reasoning import split_reasoning
from jobs.errors import WorkbenchError

FinishReason = Literal["stop", "length", "filtered", "error"]
Respond = Callable[[list[str]], Sequence[str]]


@dataclass(frozen=True)
class Reply:
    """Only `answer` is judged. What a backend doesn't report is None."""

    answer: str
    reasoning: str = ""
    finish_reason: FinishReason | None = None
    tokens: int | None = None  # generated
    missing: bool = False  # it failed or ended before its answer, and so says nothing of the model
    seed: int | None = None  # that it was sampled with
    logprobs: Sequence[tuple[str, dict[str, float]]] = ()  # the answer's tokens, with their rivals
    partial: bool = False  # it was stopped at a prompt's `opening`, or when it was `enough`
    ids: tuple[int, ...] = ()  # of a partial one, where its backend can go on from them

    @classmethod
    def of(cls, text: str) -> "Reply":
        """From a whole text, which may begin with reasoning."""
        parts = split_reasoning(text)
        return cls(parts.answer, parts.reasoning, missing=parts.missing)

    def fields(self) -> dict[str, Any]:
        """What a sample stores beside the answer, where there is anything to say."""
        told = self.finish_reason if self.missing or self.finish_reason == "filtered" else None
        own = {"reasoning": self.reasoning, "missing": self.missing, "finish_reason": told}
        own["partial"] = self.partial
        seed = {} if self.seed is None else {"sampling_seed": self.seed}
        return {name: value for name, value in own.items() if value} | seed


class Backend(ABC):
    """Its decoding settings are given when it is made."""

    name = ""
    can_cut = False  # whether it heeds a prompt's `opening`

    @property
    def flags(self) -> list[str]:
        """Ways in which its replies were not made as was asked."""
        return []

    def can_answer(self, prompt: Prompt) -> bool:
        return True

    def holds(self, prompt: Prompt) -> bool:
        """Whether it has this reply already, so that asking for it costs nothing."""
        return False

    @abstractmethod
    def generate(self, prompts: Sequence[Prompt]) -> list[Reply]:
        """A reply to each prompt's conversation. Give it many at once: it batches them."""


class FunctionBackend(Backend):
    """A function from a list of texts, or of conversations, to the list of their replies."""

    def __init__(self, respond: Callable[..., Sequence[str]]) -> None:
        self.respond = respond
        with suppress(ValueError):  # a built-in function may have no signature
            self.can_cut = "max_new_tokens" in signature(respond).parameters

    def generate(self, prompts: Sequence[Prompt]) -> list[Reply]:
        return by_group(prompts, lambda p: p.opening if self.can_cut else None, self._generate)

    def _generate(self, opening: int | None, prompts: list[Prompt]) -> list[Reply]:
        given = [p.messages(p.prompt) if p.conversation else p.prompt for p in prompts]
        answers = self.respond(given, **{"max_new_tokens": opening} if opening else {})
        replies = map(Reply.of, one_text_each(answers, len(prompts), "respond"))
        return [replace(reply, partial=bool(opening)) for reply in replies]


class SeededBackend(Backend):
    """Gives each prompt that has no seed its own, so that even a repeated one is sampled afresh."""

    def __init__(self, backend: Backend) -> None:
        self.backend, self.name, self.can_cut = backend, backend.name, backend.can_cut
        self.start(None)

    def start(self, scope: str | None) -> None:
        """The seeds follow from this and from what is sent. Without one, replies are greedy."""
        self.scope = scope
        self._sent: Counter[tuple[str, str]] = Counter()

    def generate(self, prompts: Sequence[Prompt]) -> list[Reply]:
        seeded = []
        for prompt in prompts:
            self._sent[sent := (prompt.key, prompt.prompt)] += 1
            scope = self.scope and (self.scope, sent, self._sent[sent])
            seeded.append(prompt.seeded(scope) if prompt.seed is None else prompt)
        return self.backend.generate(seeded)


class LastRepliesBackend(Backend):
    """Generates nothing for a call that repeats the one before it."""

    def __init__(self, backend: Backend) -> None:
        self.backend, self.name = backend, backend.name
        self._last: tuple[list[Prompt], list[Reply]] = [], []

    def generate(self, prompts: Sequence[Prompt]) -> list[Reply]:
        if list(prompts) != self._last[0]:
            self._last = list(prompts), self.backend.generate(prompts)
        return self._last[1]


def by_group[Key](
    prompts: Sequence[Prompt],
    key: Callable[[Prompt], Key],
    generate: Callable[[Key, list[Prompt]], list[Reply]],
) -> list[Reply]:
    """One call for all prompts of each key. The replies come in the prompts' order."""
    groups: dict[Key, list[Prompt]] = {}
    for prompt in prompts:
        groups.setdefault(key(prompt), []).append(prompt)
    replies = {own: iter(generate(own, group)) for own, group in groups.items()}
    return [next(replies[key(prompt)]) for prompt in prompts]


def one_text_each(answers: Sequence[str], count: int, who: str) -> list[str]:
    """Check what a user's function returned."""
    texts = [] if isinstance(answers, str | None) else list(answers)
    if len(texts) != count or not all(isinstance(text, str) for text in texts):
        raise WorkbenchError(f"{who} should return a list with one reply for each prompt")
    return texts


def url_problem(url: str) -> str | None:
    """What is wrong with a server's address, if anything."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        return "should be a URL, such as http://localhost:8000/v1"
    query = not re.fullmatch(r"(api-version=[\w.-]+)?", parts.query)  # Azure's is no secret
    if parts.username or parts.password or query or parts.fragment:
        return "is stored and shown, so it can't hold a key or a query: use api_key_env"
    return None
