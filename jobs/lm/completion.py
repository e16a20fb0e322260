"""A reply while it is generated: where its answer begins, and when it has to end."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from jobs.data.reasoning import Parts, split_marked
from jobs.lm.config import Decoding
from jobs.lm.model import LanguageModel

LOOK_EVERY = 8  # tokens, between looks for a marker in text
OPENINGS = (2, 4, 8, 12, 16, 24, 32, 48, 64)  # tokens of answer, at which it may be enough
TAIL = 64  # tokens that a look reads


@dataclass
class Completion:
    model: LanguageModel
    decoding: Decoding
    prompt: Sequence[int]
    opened: str  # the marker with which the prompt began the reasoning
    seed: int | None
    ids: list[int] = field(default_factory=list)  # generated, the stop token included
    enough: Callable[[str], bool] | None = None  # of the answer so far
    cut: bool = False  # since that was enough
    stopped: bool = False  # by the end of its turn, and not by a limit
    reasoning: str = ""
    answer: str = ""
    missing: bool = False  # it ended before its answer began
    answer_start: int | None = 0  # among `ids`. None while it is reasoning

    def room(self) -> int:
        """How many more tokens it may get."""
        start = self.answer_start
        spent = start is None and len(self.ids) > self.decoding.max_thinking_tokens
        if self.stopped or self.cut or spent:
            return 0
        start = self.decoding.max_thinking_tokens if start is None else start
        limit = start + self.decoding.max_new_tokens
        if self.model.context:
            limit = min(limit, self.model.context - len(self.prompt))
        return max(0, limit - len(self.ids))

    def finished(self) -> bool:
        """A quick look after each token. It may be late, which `read` makes up for."""
        special = self.model.special_tokens
        if self.ids[-1] in special.turn_end_ids:
            return True
        if self.enough and len(self.ids) - (self.answer_start or 0) in OPENINGS:
            self.read()
        elif len(self.ids) % LOOK_EVERY == 0 and (
            special.turn_end_text or self.answer_start is None
        ):
            tail = self._text(self.ids[-TAIL:])
            signs = [special.turn_end_text, *(closing for _, closing in self.model.chat.markers)]
            if any(sign and sign in tail for sign in signs):
                self.read()
        return not self.room()

    def read(self) -> None:
        """Find its parts, and drop any tokens past its end."""
        model, end = self.model, self.model.special_tokens.turn_end_text
        parts, self.answer_start = self._split(len(self.ids)), 0
        if parts.marked:
            self.answer_start = self._first(lambda n: bool(self._split(n).answer))
            if (self.answer_start or 0) > self.decoding.max_thinking_tokens:
                self.answer_start = None
        elif model.chat.thinks and len(self.ids) < TAIL and self._may_open(parts.answer):
            self.answer_start = None
        if self.answer_start is not None:
            del self.ids[self.answer_start + self.decoding.max_new_tokens :]
        elif parts.marked:
            del self.ids[self.decoding.max_thinking_tokens + 1 :]
        self.stopped = self.ids[-1] in model.special_tokens.turn_end_ids
        if end and (last := self._first(lambda n: end in self._split(n).answer)) is not None:
            del self.ids[last + 1 :]
            self.stopped = True
        parts = self._split(len(self.ids))
        self.reasoning = model.special_tokens.remove(parts.reasoning)
        answer = (
            parts.answer if parts.marked else parts.answer.removeprefix(model.chat.answer_header)
        )
        self.answer = model.special_tokens.remove(answer.partition(end)[0] if end else answer)
        self.missing = parts.marked and not self.answer.strip()
        self.cut = False
        if self.enough and self.answer_start is not None and self.room():
            looked = len(self.ids) - self.answer_start in OPENINGS
            # The last character may be only begun.
            self.cut = looked and not self.answer.endswith("\ufffd") and self.enough(self.answer)

    def _may_open(self, text: str) -> bool:
        """Whether it has written only the beginning of a marker so far."""
        return any(opening.startswith(text.lstrip()) for opening, _ in self.model.chat.markers)

    def _first(self, holds: Callable[[int], bool]) -> int | None:
        """The first token with which this holds of the tokens so far."""
        index = bisect_left(range(1, len(self.ids) + 1), True, key=holds)
        return index if index < len(self.ids) else None

    def _split(self, count: int) -> Parts:
        ids = self.ids[:count]
        written = ids[:-1] if ids[-1] in self.model.special_tokens.turn_end_ids else ids
        return split_marked(self.opened + self._text(written), self.model.chat.markers)

    def _text(self, ids: Sequence[int]) -> str:
        return self.model.decode_fragments([ids])[0]
