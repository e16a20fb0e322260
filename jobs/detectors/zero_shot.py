"""Detectors that need no training."""

from collections.abc import Callable, Sequence
from functools import cache

from torch import Tensor

from jobs.lm.likelihood import read_rows
from jobs.lm.model import LanguageModel

Scorer = Callable[[Sequence[str]], list[float]]  # higher is more human


def baselines(model: LanguageModel) -> dict[str, Scorer]:
    """People choose words that a model finds less likely, and ranks lower, than its own."""

    @cache  # one pass serves both
    def read(texts: tuple[str, ...]) -> list[Tensor]:
        rows = [[min(model.stop_ids), *ids] for ids in model.encode_fragments(texts)]
        return read_rows(model, rows, [len(row) - 1 for row in rows], ranks=True)

    return {
        "log-likelihood": lambda texts: [-row[:, 0].mean().item() for row in read(tuple(texts))],
        "log-rank": lambda texts: [row[:, 1].log().mean().item() for row in read(tuple(texts))],
    }
