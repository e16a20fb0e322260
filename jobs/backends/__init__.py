"""Whatever replies to prompts: a local model, a server, a function, or an earlier run."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

from jobs.data.conversation import Prompt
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


class Backend(ABC):
    """Its decoding settings are given when it is made."""

    name = ""

    @abstractmethod
    def generate(self, prompts: Sequence[Prompt]) -> list[Reply]:
        """A reply to each prompt's conversation. Give it many at once: it batches them."""


class FunctionBackend(Backend):
    """A function from a list of texts to the list of their replies."""

    def __init__(self, respond: Respond) -> None:
        self.respond = respond

    def generate(self, prompts: Sequence[Prompt]) -> list[Reply]:
        answers = self.respond([prompt.prompt for prompt in prompts])
        return list(map(Reply, one_text_each(answers, len(prompts), "respond")))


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
    if parts.username or parts.password or parts.query or parts.fragment:
        return "is stored and shown, so it can't hold a key or a query: use api_key_env"
    return None
