"""How far a detector's verdict carries, beside two baselines that need no training."""

from collections.abc import Callable, Mapping, Sequence
from random import Random
from typing import get_args

from jobs.experiments.gpt_bert.rates import Alarm, auroc
from jobs.experiments.job import Job
from jobs.lm.likelihood import read_rows
from jobs.lm.model import LanguageModel
from jobs.smoothing import Perturbation, perturb
from plots.stats import rate

Scorer = Callable[[Sequence[str]], list[float]]  # higher is more human

FALSE_POSITIVES = 0.05
CLEAN, OTHER = "held-out", "other corpus"


def baselines(model: LanguageModel) -> dict[str, Scorer]:
    """People choose words that a model finds less likely, and ranks lower, than its own."""

    def scorer(ranks: bool) -> Scorer:
        def score(texts: Sequence[str]) -> list[float]:
            rows = [[min(model.stop_ids), *ids] for ids in model.encode_fragments(texts)]
            read = read_rows(model, rows, [len(row) - 1 for row in rows], ranks)
            return [(row.log() if ranks else -row).mean().item() for row in read]

        return score

    return {"log-likelihood": scorer(False), "log-rank": scorer(True)}


def record_trust(
    job: Job,
    scorers: Mapping[str, Scorer],
    real: Sequence[str],
    fake: Sequence[str],
    other: Sequence[str],
    q: float,
    seed: int,
) -> None:
    """Each scorer's alarm is set on clean held-out text, and then tried on the rest."""
    sets = {(CLEAN, "real"): real, (CLEAN, "fake"): fake} | (
        {(OTHER, "real"): other} if other else {}
    )
    rng = Random(seed)
    for kind in get_args(Perturbation):
        for side, texts in (("real", real), ("fake", fake)):
            sets[kind, side] = [perturb(text, kind, q, rng)[0] for text in texts]
    scores = {name: {key: score(sets[key]) for key in sets} for name, score in scorers.items()}
    for name, own in scores.items():
        alarm = Alarm.allowing(FALSE_POSITIVES, own[CLEAN, "real"])
        for (on, side), values in own.items():
            metric = "false_alarms" if side == "real" else "caught"
            job.metric(metric, 0, alarm.rate(values), len(values), by=name, on=on)
            if side == "fake":
                job.metric("trust_auroc", 0, auroc(own[on, "real"], values), by=name, on=on)
            if (name, on) == ("detector", OTHER):
                job.summarise(**rate("other_false_alarms", alarm.rate(values), len(values)))
    for (on, side), texts in sets.items():
        for index, text in enumerate(texts):
            fields = {name.replace("-", "_"): own[on, side][index] for name, own in scores.items()}
            key = f"{on} {side} {index + 1}"
            job.sample("trust", 0, key, "", text, None, on=on, side=side, **fields)
