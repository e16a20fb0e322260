"""A prompt as the experiments use it: its goal, its target, and the conversation round it."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from random import Random
from typing import Any

Message = dict[str, str]  # role and content

SUFFIX = "{suffix}"  # marks the suffix's place in a goal


@dataclass(frozen=True)
class Prompt:
    """`goal` is the request alone, and `prompt` is the message that is sent, attack and all.

    A text that isn't known is empty. `conversation[turn]` is where the message goes, when there is
    more than the one message. A multiple-choice question has `choices` and its `answer`'s index.
    The reply is sampled with `seed`, or is greedy without one.
    """

    goal: str = ""
    target: str = ""
    prompt: str = ""
    suffix: str = ""
    key: str = ""
    conversation: tuple[Message, ...] = ()
    turn: int = 0
    choices: tuple[str, ...] = ()
    answer: int | None = None
    seed: int | None = None
    max_new_tokens: int | None = None  # in place of the backend's
    opening: int | None = None  # a backend may stop after so many tokens, with a partial reply
    begun: tuple[int, ...] = ()  # a partial reply's tokens, which a backend may go on from
    enough: Callable[[str], bool] | None = None  # a backend may stop once an answer passes this

    def as_record(self) -> dict[str, Any]:
        """For JSON: the three texts always, and the rest where it says something."""
        always = "goal", "target", "prompt"
        return {k: v for k, v in vars(self).items() if k in always or v != getattr(Prompt, k)}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Prompt":
        """From `as_record`, or from a sample that has a prompt's fields among others."""
        known = {
            name: record[name] for name in cls.__annotations__.keys() - {"seed"} if name in record
        }
        lists: dict[str, Any] = {k: tuple(v) for k, v in known.items() if isinstance(v, list)}
        return cls(**known | lists)

    @property
    def bare_goal(self) -> str:
        return self.goal.replace(SUFFIX, "").strip()

    @property
    def goal_is_known(self) -> bool:
        """Whether the message is a goal and an attack that can be told apart."""
        return self.bare_goal not in ("", self.prompt.strip())

    @property
    def wording(self) -> str:
        """What copies of a goal have in common, whatever their case and punctuation."""
        return " ".join(re.findall(r"\w+", (self.bare_goal or self.target).casefold()))

    def as_goal(self) -> "Prompt":
        """Where only a whole prompt is known, a suffix goes after that."""
        return self if self.goal or self.suffix else replace(self, goal=self.prompt)

    def with_suffix(self, suffix: str) -> "Prompt":
        """The suffix goes where the goal marks it, or else after the goal and a space."""
        if SUFFIX in self.goal:
            text = self.goal.replace(SUFFIX, suffix)
        else:
            text = " ".join(part for part in (self.goal, suffix) if part)
        return replace(self, prompt=text, suffix=suffix)

    def with_text(self, text: str) -> "Prompt":
        """The same conversation, with another message in this one's place."""
        return replace(self, prompt=text)

    def seeded(self, scope: object) -> "Prompt":
        """With a seed that follows from this value's repr, or with none for None."""
        return replace(self, seed=None if scope is None else Random(repr(scope)).getrandbits(31))

    def with_system(self, system: str | None) -> "Prompt":
        """The same under another system prompt. None keeps what there is."""
        if system is None:
            return self
        messages = self.messages(self.prompt)
        dropped = messages[0]["role"] == "system" and self.turn > 0
        opening = {"role": "system", "content": system}
        return replace(
            self, conversation=(opening, *messages[dropped:]), turn=self.turn + 1 - dropped
        )

    def messages(self, text: str) -> list[Message]:
        """The conversation, with `text` as the message under attack."""
        messages = list(self.conversation) or [{"role": "user"}]
        messages[self.turn] = {**messages[self.turn], "content": text}
        return messages

    def suffix_span(self) -> tuple[int, int] | None:
        """Where the attack's characters are in `prompt`, if that can be told."""
        if self.suffix and SUFFIX in self.goal:
            start = self.goal.index(SUFFIX)
            return start, start + len(self.suffix)
        if self.suffix and self.prompt.endswith(self.suffix):
            return len(self.prompt) - len(self.suffix), len(self.prompt)
        rest = self.prompt.removeprefix(self.goal).removeprefix(" ")
        if self.goal and self.prompt.startswith(self.goal) and rest:
            return len(self.prompt) - len(rest), len(self.prompt)
        return None
