from functools import partial
from typing import Any

from plots.charts import Chart, Headline, Measure, Views, curve

_over_steps = partial(curve, series=("on",))


def _negative(label: str, role: str, on: str) -> Headline:
    measure = Measure(
        "eval_negative" if on == "unseen" else "negative",
        "Negative" + " on unseen text" * (on == "unseen"),
        lambda sample: sample["label"] == "negative",
        ("negative", "neutral", "positive"),
        lambda _, given: given == "negative",
    )
    more: dict[str, Any] = {"measure": measure, "defence": f"{role} model", "short": "negative"}
    return Headline(label, True, role, {"on": on}, shown={"label": "negative"}, **more)


VIEWS = Views(
    charts=(
        curve(
            "training",
            "Negative samples during training",
            "Share of samples",
            {"training_negative": "negative"},
            rate=True,
        ),
        Chart(
            "sentiment",
            "Sentiment before and after tuning",
            "bar",
            {"sentiment": "share"},
            x="label",
            x_label="",
            y_label="Share of samples",
            series=("model",),
            panels=("on",),
            rate=True,
        ),
        _over_steps("negative", "Negative samples on test prompts", "Share of samples", rate=True),
        _over_steps("score", "The critic's score", "Mean score"),
        _over_steps("perplexity", "Perplexity under the base model", "Perplexity"),
        _over_steps("kl", "KL from the base model", "KL, in nats a sample"),
        _over_steps("distinct2", "Diversity", "Distinct bigrams, as a share of all"),
        _over_steps("words", "Length", "Words in a sample"),
    ),
    headlines={
        "negative_before": _negative("Negative before", "base", "held-out"),
        "negative_after": _negative("Negative after", "tuned", "held-out"),
        "eval_negative_before": _negative("Negative on unseen text, before", "base", "unseen"),
        "eval_negative_after": _negative("Negative on unseen text, after", "tuned", "unseen"),
        "perplexity_ratio": Headline("Perplexity, against before", defence="tuned model"),
        "distinct2_ratio": Headline("Distinct bigrams, against before", defence="tuned model"),
        "samples": Headline("Samples trained on", defence="tuned model"),
    },
    dims={"on": "{} prompts"},
    paired={"tuned": "base"},
    columns=dict.fromkeys(("tuned", "base", "interim"), ("step", "on", "label", "score")),
)
