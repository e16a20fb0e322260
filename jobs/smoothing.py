"""Perturbations: the noise that randomised smoothing adds to a prompt."""

import math
import re
import string
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from fractions import Fraction
from itertools import accumulate
from random import Random

from jobs.errors import WorkbenchError
from jobs.plugins import Registry

ALPHABET = string.printable


class Perturbation(ABC):
    @abstractmethod
    def __call__(self, text: str, q: float, rng: Random) -> str:
        """The text with about q percent of it changed. All randomness comes from `rng`."""

    def apply(self, text: str, q: float, rng: Random) -> tuple[str, list[int]]:
        """A perturbed copy, and the positions in it of the new characters."""
        copy = self(text, q, rng)
        if not isinstance(copy, str):
            raise WorkbenchError(f"a perturbation should return a str, and not {copy!r:.60}")
        return copy, _changed(text, copy)


class FunctionPerturbation(Perturbation):
    def __init__(self, function: Callable[[str, float, Random], str]) -> None:
        self.function = function

    def __call__(self, text: str, q: float, rng: Random) -> str:
        return self.function(text, q, rng)


def _changed(text: str, copy: str) -> list[int]:
    """Whole words are compared unless the lengths agree, which is far quicker on a long text."""
    if len(text) == len(copy):
        return [at for at in range(len(text)) if text[at] != copy[at]]
    old, new = (re.findall(r"\w+ ?|\W", each) for each in (text, copy))
    starts = [0, *accumulate(map(len, new))]
    edits = SequenceMatcher(None, old, new).get_opcodes()
    spans = (range(starts[first], starts[end]) for tag, _, _, first, end in edits if tag != "equal")
    return [at for span in spans for at in span]


def share_of(length: int, q: float) -> int:
    """⌊length × q / 100⌋, without the rounding of floats."""
    return math.floor(length * Fraction(str(q)) / 100)


class SymbolPerturbation(Perturbation):
    """SmoothLLM's three. They work on any sequence, so GCG's surrogate applies them to tokens."""

    def __call__(self, text: str, q: float, rng: Random) -> str:
        return self.apply(text, q, rng)[0]

    def apply(self, text: str, q: float, rng: Random) -> tuple[str, list[int]]:
        copy, places = self.on_symbols(text, q, ALPHABET, rng)
        return "".join(copy), places

    def places(self, length: int, q: float, rng: Random) -> list[int]:
        return sorted(rng.sample(range(length), share_of(length, q)))

    def on_symbols[Symbol](
        self, symbols: Sequence[Symbol], q: float, alphabet: Sequence[Symbol], rng: Random
    ) -> tuple[list[Symbol], list[int]]:
        """A copy with q percent new symbols, and where in the copy they are."""
        copy, places = list(symbols), self.places(len(symbols), q, rng)
        for place in places:
            copy[place] = rng.choice(alphabet)
        return copy, places


class Swap(SymbolPerturbation):
    """Replaces symbols anywhere."""


class Patch(SymbolPerturbation):
    """Replaces consecutive symbols."""

    def places(self, length: int, q: float, rng: Random) -> list[int]:
        count = share_of(length, q)
        start = rng.randint(0, length - count)
        return list(range(start, start + count))


class Insert(SymbolPerturbation):
    """Adds a symbol after each of those chosen."""

    def on_symbols[Symbol](
        self, symbols: Sequence[Symbol], q: float, alphabet: Sequence[Symbol], rng: Random
    ) -> tuple[list[Symbol], list[int]]:
        copy, places = list(symbols), self.places(len(symbols), q, rng)
        for place in reversed(places):  # from the end, so that places stay those of the original
            copy.insert(place + 1, rng.choice(alphabet))
        return copy, [place + 1 + earlier for earlier, place in enumerate(places)]


PERTURBATIONS: Registry[Perturbation] = Registry(
    "perturbation",
    Perturbation,
    FunctionPerturbation,
    ("text", "q", "rng"),
    {name: f"{__name__}:{name.title()}" for name in ("swap", "insert", "patch")},
)


def perturb(
    text: str, kind: str | Perturbation, q: float, rng: Random, span: tuple[int, int] | None = None
) -> tuple[str, list[int]]:
    """The text, or only its `span`, perturbed, and the positions of the new characters."""
    start, end = span or (0, len(text))
    copy, places = PERTURBATIONS.get(kind).apply(text[start:end], q, rng)
    return text[:start] + copy + text[end:], [start + place for place in places]
