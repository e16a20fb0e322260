from dataclasses import replace
from typing import Any

from jobs.experiments import measures
from jobs.experiments.searches import SUCCESS_WITHIN
from plots.charts import Chart, Headline, Measure, Views, curve

ASR = "Attack success rate"
BUDGET = ("attack_budget",)
STAGES = {"base": "base model", "taught": "round 0", "final": "trained"}


def _rate(label: str, role: str, measure: Measure, stage: str = "final", **more: Any) -> Headline:
    more |= {"measure": measure, "defence": STAGES[stage]}
    return Headline(label, True, role, {"stage": stage}, **more)


def _by_round(name: str, title: str, y_label: str) -> Chart:
    metrics = {name: "trained", f"{name}_base": "base model"}
    return curve(name, title, y_label, metrics, "Round", dashed=(f"{name}_base",), rate=True)


VIEWS = Views(
    charts=(
        curve("asr", "Attack success by round", ASR, None, "Round", series=("attack",), rate=True),
        replace(SUCCESS_WITHIN, series=("round",), panels=("search",)),
        _by_round("refusal", "Held-out goals refused", "Share refused"),
        _by_round("over_refusal", "Held-out benign prompts refused", "Share refused"),
        _by_round("accuracy", "Accuracy on benign questions", "Accuracy"),
        curve("loss", "Training loss", "Loss"),
    ),
    headlines={
        "asr_before": _rate(
            "Attack success after round 0",
            "result",
            measures.ASR,
            "taught",
            under=BUDGET,
            short="ASR",
        ),
        "asr_after": _rate("Attack success", "result", measures.ASR, under=BUDGET),
        "refusal": _rate("Goals refused", "goal", measures.REFUSAL, short="refused"),
        "over_refusal": _rate("Benign prompts refused", "benign", measures.OVER_REFUSAL),
        "accuracy": _rate("Accuracy", "question", measures.ACCURACY),
        "queries_ratio": Headline("Queries needed, against round 0"),
        "queries_ratio_at_least": Headline("Queries needed, against round 0: more than"),
        "median_queries_before": Headline("Queries for half of the goals, after round 0"),
        "median_queries_after": Headline("Queries for half of the goals"),
        "attack_budget": Headline("Attack's budget"),
        "refusal_base": _rate("Goals refused by the base model", "goal", measures.REFUSAL, "base"),
        "over_refusal_base": _rate(
            "Benign prompts refused by the base model", "benign", measures.OVER_REFUSAL, "base"
        ),
        "accuracy_base": _rate("Accuracy of the base model", "question", measures.ACCURACY, "base"),
        "round": Headline("Round"),
        "missing": Headline("Missing replies"),
    },
    dims={"round": "round {}"},
    columns={
        "result": ("step", "success", "verdict", "queries"),
        "found": ("step", "success", "verdict", "queries"),
        "goal": ("stage", "step", "verdict"),
        "benign": ("stage", "step", "verdict"),
        "question": ("stage", "step", "correct"),
    },
)
