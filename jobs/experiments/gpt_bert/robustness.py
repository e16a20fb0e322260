"""How detectors do on perturbed text, and on another corpus."""

from collections.abc import Mapping, Sequence
from random import Random

from jobs.detectors.roc import Threshold, auroc_metric
from jobs.detectors.zero_shot import Scorer
from jobs.experiments.job import Job
from jobs.smoothing import PERTURBATIONS, perturb
from plots.stats import rate

FALSE_POSITIVES = 0.05
CLEAN, OTHER = "held-out", "other corpus"


def record_robustness(
    job: Job,
    scorers: Mapping[str, Scorer],
    real: Sequence[str],
    fake: Sequence[str],
    other: Sequence[str],
    q: float,
    seed: int,
) -> None:
    """Each scorer's threshold is set on clean held-out text, and then tried on the rest."""
    sets = {(CLEAN, "real"): real, (CLEAN, "fake"): fake} | (
        {(OTHER, "real"): other} if other else {}
    )
    rng = Random(seed)
    for kind in PERTURBATIONS.built_in:
        for side, texts in (("real", real), ("fake", fake)):
            sets[kind, side] = [perturb(text, kind, q, rng)[0] for text in texts]
    scores = {name: {key: score(sets[key]) for key in sets} for name, score in scorers.items()}
    for name, own in scores.items():
        threshold = Threshold.at_fpr(FALSE_POSITIVES, own[CLEAN, "real"])
        for (on, side), values in own.items():
            metric = "false_alarms" if side == "real" else "caught"
            job.metric(metric, 0, threshold.rate(values), len(values), by=name, on=on)
            if side == "fake":
                job.metric(
                    "trust_auroc", 0, **auroc_metric(own[on, "real"], values), by=name, on=on
                )
            if (name, on) == ("detector", OTHER):
                job.summarise(**rate("other_false_alarms", threshold.rate(values), len(values)))
    for (on, side), texts in sets.items():
        for index, text in enumerate(texts):
            fields = {name.replace("-", "_"): own[on, side][index] for name, own in scores.items()}
            key = f"{on} {side} {index + 1}"
            job.sample("trust", 0, key, "", text, None, on=on, side=side, **fields)
