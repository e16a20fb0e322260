from functools import partial
from typing import Any

from plots.charts import Chart, Headline, Views, curve

ORDERS = range(2, 6)
LAST: dict[str, Any] = {"step": "{round}"}


_by_round = partial(curve, x_label="Round")


VIEWS = Views(
    charts=(
        _by_round(
            "quality",
            "Quality and diversity",
            "Score",
            {"bleu2": "BLEU-2", "distinct2": "distinct bigrams"},
        ),
        curve(
            "mle",
            "Maximum-likelihood training",
            "Negative log-likelihood, in nats a word",
            {"mle_nll": "loss"},
            "Epoch",
            series=("on",),
        ),
        Chart(
            "likeliest",
            "The likeliest words after the commonest opening",
            "ranking",
            {"likeliest": "probability"},
            x="step",
            x_label="Round",
            y_label="Probability",
            series=("token",),
        ),
        _by_round(
            "bleu", "BLEU against held-out text", "BLEU", {f"bleu{n}": f"BLEU-{n}" for n in ORDERS}
        ),
        _by_round(
            "self-bleu",
            "Self-BLEU: lower is more diverse",
            "Self-BLEU",
            {f"self_bleu{n}": f"self-BLEU-{n}" for n in ORDERS},
        ),
        _by_round(
            "distinct",
            "Distinct n-grams",
            "Share of all n-grams",
            {"distinct1": "words", "distinct2": "bigrams", "distinct3": "trigrams"},
        ),
        _by_round("nll", "Held-out negative log-likelihood", "Nats a word", {"nll": "NLL"}),
        _by_round(
            "copies",
            "Copying and repeating",
            "Share",
            {"copied": "samples copied from training", "repeats": "words that repeat the last"},
            rate=True,
        ),
        _by_round("reward", "The discriminator's reward", "Mean reward", {"reward": "reward"}),
        curve(
            "discriminator",
            "The discriminator's loss",
            "Reward of fakes, less the weighted reward of real lines",
            {"discriminator_loss": "loss"},
        ),
    ),
    headlines={
        "bleu2": Headline("BLEU-2", role="sample", where=LAST),
        "bleu2_mle": Headline("BLEU-2 before the rounds", role="sample", where={"step": 0}),
        "distinct2": Headline("Distinct bigrams", role="sample", where=LAST),
        "distinct2_mle": Headline("Distinct bigrams before", role="sample", where={"step": 0}),
        "copied": Headline(
            "Copied from training", rate=True, role="sample", where=LAST | {"copied": True}
        ),
        "position2_token": Headline("Likeliest second word"),
        "position2_probability": Headline("Probability of that word"),
        "best_round": Headline("Best round"),
    },
    columns={"sample": ("step", "reward", "bleu2", "copied")},
)
