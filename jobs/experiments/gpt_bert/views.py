from functools import partial
from typing import Any

from plots.charts import Chart, Headline, Views, curve

_by_round = partial(curve, x_label="Round")


def _trust(name: str, title: str, y_label: str, **more: Any) -> Chart:
    more.setdefault("rate", True)
    return Chart(name, title, "bar", {name: name}, "on", "", y_label, ("by",), **more)


_RATES: dict[str, Any] = {"series": ("detector",), "rate": True}
_LAST: dict[str, Any] = {"step": "{round}"}
_PASSING: dict[str, Any] = {"rate": True, "role": "fake"}

VIEWS = Views(
    charts=(
        _by_round("evasion", "Fakes that pass as real", "Share of fakes", **_RATES),
        _by_round("accuracy", "Accuracy on held-out text", "Accuracy", **_RATES, chance=0.5),
        _by_round("auroc", "Area under the ROC curve", "AUROC", series=("detector",), chance=0.5),
        _by_round("detection", "Fakes caught", "Share of fakes", panels=("at",), **_RATES),
        curve(
            "training",
            "Fakes that pass during training",
            "Share of a batch",
            {"training_evasion": "passing"},
            rate=True,
        ),
        _trust("false_alarms", "Human text flagged, at the 5% threshold", "Share of human text"),
        _trust("caught", "Fakes caught, at the 5% threshold", "Share of fakes"),
        _trust("trust_auroc", "The detector beside two baselines", "AUROC", rate=False, chance=0.5),
        _by_round("perplexity", "Perplexity under the round 0 generator", "Perplexity"),
        _by_round("distinct2", "Diversity", "Distinct bigrams, as a share of all"),
        _by_round("recited", "Fakes that recite a training line", "Share of fakes", rate=True),
        curve(
            "tuning",
            "Fine-tuning the generator",
            "Negative log-likelihood, in nats a token",
            {"tuning_loss": "loss"},
        ),
    ),
    headlines={
        "detector_accuracy": Headline(
            "Detector accuracy", **_PASSING, where={"step": 0}, short="accuracy"
        ),
        "length_only_accuracy": Headline("By length alone", rate=True),
        "evasion_before": Headline(
            "Passing before", **_PASSING, where={"step": 0, "passes": True}, short="passing"
        ),
        "evasion_after": Headline("Passing after", **_PASSING, where=_LAST | {"passes": True}),
        "evasion_retrained": Headline("Passing the retrained detector", **_PASSING, where=_LAST),
        "perplexity_ratio": Headline("Perplexity, against before"),
        "distinct2_ratio": Headline("Distinct bigrams, against before"),
        "recited": Headline("Recited", **_PASSING, where=_LAST | {"recited": True}),
        "other_false_alarms": Headline(
            "Other human text flagged", rate=True, role="trust", where={"on": "other corpus"}
        ),
    },
    dims={"detector": "{} detector", "at": "at {}% false positives"},
    paired={"fake": "real"},
    columns={
        "fake": ("step", "score", "retrained_score", "recited"),
        "real": ("step", "score", "retrained_score"),
        "trust": ("on", "side", "detector"),
    },
)
