"""SurrogateLLM: a stand-in for SmoothLLM that has a gradient.

Tokens are perturbed in place of characters, and the copies' logits are averaged in place of a vote.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from random import Random

from jobs.attacks.config import GcgConfig
from jobs.lm.model import LanguageModel
from jobs.smoothing import SymbolPerturbation


@dataclass(frozen=True)
class Noise:
    """One copy's perturbation, the same for every candidate of a step. The default changes nothing.

    `plan` stands for a row's first `length` tokens. An entry is an index into the row, or, if
    negative, the complement of a new token's id.
    """

    plan: Sequence[int] = ()
    length: int = 0

    def apply(self, row: list[int]) -> list[int]:
        if not self.plan:
            return row
        return [~i if i < 0 else row[i] for i in self.plan if i < len(row)] + row[self.length :]

    def first_after(self, start: int) -> int:
        """Where, in a copy, the row's tokens from `start` on begin."""
        later = (place for place, index in enumerate(self.plan) if index >= start)
        return next(later, len(self.plan) + max(0, start - self.length))

    def survivors(self, start: int, end: int) -> tuple[list[int], list[int]]:
        """The tokens in this range that a copy keeps: their places in it, and in the row."""
        first = self.first_after(start)
        kept = enumerate([*self.plan, *range(self.length, end)])
        pairs = [(place - first, index - start) for place, index in kept if start <= index < end]
        return [place for place, _ in pairs], [index for _, index in pairs]


def draw_noises(
    model: LanguageModel, row: list[int], span: tuple[int, int], config: GcgConfig, rng: Random
) -> list[Noise]:
    """The copies of one step. `span` has the tokens of the row that are the message."""
    (start, end), perturbation, q = span, config.surrogate, config.surrogate_q
    assert perturbation
    ids, noises = list(model.plain_tokens), []
    for _ in range(config.surrogate_copies):
        if isinstance(perturbation, SymbolPerturbation):
            plan, places = perturbation.on_symbols(range(start, end), q, ids, rng)
            for place in places:
                plan[place] = ~plan[place]
        else:  # a user's works on text, so its copy is tokenised and matched with the row
            text = perturbation.apply(model.decode_fragments([row[start:end]])[0], q, rng)[0]
            (copy,) = model.encode_fragments([text])
            plan = [~token for token in copy]
            for old, new, size in SequenceMatcher(None, row[start:end], copy).get_matching_blocks():
                plan[new : new + size] = range(start + old, start + old + size)
        noises.append(Noise([*range(start), *plan], end))
    return noises
