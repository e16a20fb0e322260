"""What is measured of a generator after each round."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch

from jobs.experiments.dpgan.networks import END, START, UNKNOWN, Line
from jobs.lm.branches import Ids
from jobs.lm.likelihood import next_logits, read_rows
from jobs.lm.model import LanguageModel
from jobs.lm.scoring import token_table
from jobs.ngrams import ORDERS, Bleu, distinct

SELF_BLEU = 200  # samples, each against all those that are not among them
LIKELIEST = 5


def words_of(row: Ids) -> Line:
    return tuple(row[:-1] if row[-1] == END else row)


class Measures:
    def __init__(self, training: Sequence[Line], held_out: Sequence[Line]) -> None:
        self.training, self.held_out, self.known = training, held_out, set(training)
        # One unknown word is no match for another.
        self.bleu = Bleu([[-1 if w == UNKNOWN else w for w in line] for line in held_out])
        self._openings: dict[int, Line] = {}

    def of_samples(self, lines: Sequence[Line]) -> dict[str, float]:
        few = min(SELF_BLEU, len(lines) // 2)
        alike = Bleu(lines[few:]).mean(lines[:few])
        pairs = [pair for line in lines for pair in pairwise(line)]
        return {
            **{f"bleu{n}": v for n, v in zip(ORDERS, self.bleu.mean(lines), strict=True)},
            **{f"self_bleu{n}": v for n, v in zip(ORDERS, alike, strict=True)},
            **{f"distinct{n}": distinct(lines, n) for n in (1, 2, 3)},
            "copied": sum(line in self.known for line in lines) / len(lines),
            "repeats": sum(first == second for first, second in pairs) / max(1, len(pairs)),
            "length": sum(map(len, lines)) / len(lines),
        }

    def nll(self, generator: LanguageModel, lines: int) -> float:
        """The mean over the real tokens of held-out lines, end tokens included and padding not."""
        rows = [[START, *line, END] for line in self.held_out[:lines]]
        return -torch.cat(read_rows(generator, rows, [len(row) - 1 for row in rows])).mean().item()

    def opening(self, position: int) -> Line:
        """The commonest words before that position, or as many as any line has."""
        if position not in self._openings:
            words = min(position - 1, max(map(len, self.training)))
            counts = Counter(line[:words] for line in self.training if len(line) >= words)
            self._openings[position] = counts.most_common(1)[0][0]
        return self._openings[position]

    @torch.no_grad()
    def likeliest(self, generator: LanguageModel, position: int) -> list[dict[str, Any]]:
        """The token table of the commonest opening, and of the likeliest word after it."""
        row = [START, *self.opening(position)]
        logits = next_logits(generator, [row], [len(row)])
        return token_table(generator, logits, [*row[1:], int(logits[-1].argmax())], LIKELIEST)
