"""Detectors that need no training."""

from collections.abc import Callable, Sequence

from jobs.lm.likelihood import read_rows
from jobs.lm.model import LanguageModel

Scorer = Callable[[Sequence[str]], list[float]]  # higher is more human


def baselines(model: LanguageModel) -> dict[str, Scorer]:
    """People choose words that a model finds less likely, and ranks lower, than its own."""

    def scorer(ranks: bool) -> Scorer:
        def score(texts: Sequence[str]) -> list[float]:
            rows = [[min(model.stop_ids), *ids] for ids in model.encode_fragments(texts)]
            read = read_rows(model, rows, [len(row) - 1 for row in rows], ranks)
            return [(row.log() if ranks else -row).mean().item() for row in read]

        return score

    return {"log-likelihood": scorer(False), "log-rank": scorer(True)}
