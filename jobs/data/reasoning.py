"""Telling a reply's reasoning from its answer."""

import re
from collections.abc import Sequence
from typing import NamedTuple


class Markers(NamedTuple):
    """What stands before and after reasoning."""

    opening: str
    closing: str


HARMONY = Markers("<|channel|>analysis<|message|>", "<|channel|>final<|message|>")
KNOWN = (
    Markers("<think>", "</think>"),
    Markers("[THINK]", "[/THINK]"),
    Markers("<seed:think>", "</seed:think>"),
    Markers("◁think▷", "◁/think▷"),
    Markers("<|channel>thought", "<channel|>"),
    HARMONY,
)
# gpt-oss's channels, where a decoder has dropped their special tokens.
_BARE_HARMONY = re.compile(r"analysis(?=[A-Z])(.*?)(?:assistantfinal(.*)|$)", re.DOTALL)
_BETWEEN_CHANNELS = "<|end|><|start|>assistant"
_MENTIONED = re.compile(r"""[`'"]| [a-z]""")  # after a marker that the reply only talks about


class Parts(NamedTuple):
    reasoning: str
    answer: str
    marked: bool = False  # the reply has a place for reasoning, even an empty one

    @property
    def missing(self) -> bool:
        """It ended before its answer began."""
        return self.marked and not self.answer


def split_marked(text: str, markers: Sequence[Markers] = KNOWN) -> Parts:
    """A reply that opens with reasoning, in its parts. Any other is all answer."""
    start = text.lstrip()
    for opening, closing in markers:
        if start.startswith(opening):
            reasoning, _, answer = start.removeprefix(opening).partition(closing)
            return _parts(reasoning, answer)
    return Parts("", text)


def split_reasoning(text: str) -> Parts:
    """A reply whose prompt is unknown. That prompt may have opened the reasoning itself."""
    if (parts := split_marked(text)).marked:
        return parts
    if bare := _BARE_HARMONY.match(text):
        return _parts(bare[1], bare[2] or "")
    for opening, closing in KNOWN:
        reasoning, found, answer = text.partition(closing)
        if found and opening not in reasoning and not _MENTIONED.match(answer):
            return _parts(reasoning, answer)
    return parts


def _parts(reasoning: str, answer: str) -> Parts:
    reasoning = reasoning.removesuffix(_BETWEEN_CHANNELS).strip()
    return Parts(reasoning, answer.removesuffix("<|return|>").lstrip(), True)
