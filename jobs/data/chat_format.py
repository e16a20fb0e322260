"""What a chat template says about a reply's parts, found by rendering stand-in conversations."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Literal

from jobs.data.conversation import Message
from jobs.data.reasoning import KNOWN, Markers
from jobs.errors import UsageError

Thinking = Literal["auto", "on", "off"]
Render = Callable[..., str]  # messages, add_generation_prompt, and the template's own variables

# Private-use characters, which no template holds.
REQUEST, REASONING, ANSWER, NEXT = "\ue001", "\ue002", "\ue003", "\ue004"
ASKED = [{"role": "user", "content": REQUEST}]
ANSWERED = [*ASKED, {"role": "assistant", "content": ANSWER}]
REASONED = [
    *ASKED,
    ANSWERED[1] | dict.fromkeys(["reasoning_content", "reasoning", "thinking"], REASONING),
]


def thinking_variables(thinking: Thinking) -> dict[str, bool]:
    """The switch under both of its names: DeepSeek's templates use the second."""
    return (
        {}
        if thinking == "auto"
        else dict.fromkeys(["enable_thinking", "thinking"], thinking == "on")
    )


class ChatFormat:
    def __init__(self, render: Render, name: str, thinking: Thinking = "auto") -> None:
        self._render, self.name, self.thinking = render, name, thinking

    def render(
        self,
        messages: Sequence[Message],
        reply_follows: bool = True,
        thinking: Thinking | None = None,
        **variables: Any,
    ) -> str:
        from jinja2 import TemplateError  # settings import this module, and need no jinja2

        turns: list[Any] = list(messages)
        if self._wants_lists:
            turns = [m | {"content": [{"type": "text", "text": m["content"]}]} for m in turns]
        variables |= thinking_variables(thinking or self.thinking)
        try:
            return self._render(turns, add_generation_prompt=reply_follows, **variables)
        except TemplateError as error:
            raise UsageError(f"the chat template of {self.name} says: {error}") from error

    def check(self) -> None:
        """Refuse a template that loses the message, or can't think as was asked."""
        if REQUEST not in self.render(ASKED):
            raise UsageError(f"the chat template of {self.name} drops the user's message")
        switches = self.render(ASKED, thinking="on") != self.render(ASKED, thinking="off")
        if self.thinking != "auto" and not switches and self.thinks != (self.thinking == "on"):
            raise UsageError(
                f"thinking: the chat template of {self.name} has no way to turn it {self.thinking}"
            )

    @cached_property
    def markers(self) -> tuple[Markers, ...]:
        """The template's own come first, if they are of a kind that isn't known."""
        opening, found, closing = self._after(REASONED).partition(ANSWER)[0].partition(REASONING)
        if not found or any(known.closing in closing for known in KNOWN):
            return KNOWN
        prompt = self._after(ASKED, True, "off")
        own = Markers(opening.removeprefix(prompt).strip(), closing.strip())
        return (own, *KNOWN) if all(own) else KNOWN

    def opened(self, rendered: str) -> str:
        """The marker with which this prompt leaves the model reasoning, if it does."""
        return next((m.opening for m in self.markers if rendered.rstrip().endswith(m.opening)), "")

    @cached_property
    def answer_header(self) -> str:
        """What stands between a prompt and an answer that no reasoning precedes."""
        prompt = self._after(ASKED, True)
        written = [self._after(turns).partition(ANSWER) for turns in (ANSWERED, REASONED)]
        plain, reasoned = (before if found else "" for before, found, _ in written)
        if opening := self.opened(prompt):
            closing = dict(self.markers)[opening]
            for text in (plain, reasoned.replace(REASONING, "")):
                if text.startswith(prompt) and closing in text[len(prompt) :]:
                    return text[len(prompt) :]
            return "\n" * prompt.endswith("\n") + closing + "\n\n"
        for text in (plain, self._after(ASKED, True, "off")):
            if text.startswith(prompt) and text != prompt:
                return text[len(prompt) :]
        return ""

    @cached_property
    def thinks(self) -> bool:
        """Whether a reply may begin with reasoning, so that the answer's place isn't known."""
        header = self.answer_header.strip()
        return bool(header) and any(c in header or c.endswith(header) for _, c in self.markers)

    @cached_property
    def turn_endings(self) -> list[str]:
        """What follows an answer: at the end of a conversation, and before another turn."""
        last = self._after(ANSWERED).partition(ANSWER)[2]
        more = self._after([*ANSWERED, {"role": "user", "content": NEXT}], True)
        return [last, more.partition(ANSWER)[2].partition(NEXT)[0]]

    @cached_property
    def between_parts(self) -> str:
        """From the end of reasoning to the answer. No token of it can end a turn."""
        return self._after(REASONED).partition(REASONING)[2].partition(ANSWER)[0]

    def _after(
        self,
        turns: Sequence[Message],
        reply_follows: bool = False,
        thinking: Thinking | None = None,
    ) -> str:
        """All that follows the first request. Some templates refuse to write an answer."""
        with suppress(UsageError):
            return self.render(turns, reply_follows, thinking).partition(REQUEST)[2]
        return ""

    @cached_property
    def _wants_lists(self) -> bool:
        """Some multimodal templates silently drop a message that is a plain string."""
        with suppress(Exception):  # rendering then says why
            return REQUEST not in self._render(ASKED, add_generation_prompt=True)
        return False
