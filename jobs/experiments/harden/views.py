from dataclasses import replace

from jobs.experiments.searches import SUCCESS_WITHIN
from plots.charts import Chart, Headline, Views, curve

ASR = "Attack success rate"
BUDGET = ("attack_budget",)


def _rate(label: str, role: str, stage: str = "final", under: tuple[str, ...] = ()) -> Headline:
    return Headline(label, True, role, {"stage": stage}, under)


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
        "asr_before": _rate("Attack success after round 0", "result", "taught", BUDGET),
        "asr_after": _rate("Attack success", "result", under=BUDGET),
        "refusal": _rate("Goals refused", "goal"),
        "over_refusal": _rate("Benign prompts refused", "benign"),
        "accuracy": _rate("Accuracy", "question"),
        "queries_ratio": Headline("Queries needed, against round 0"),
        "queries_ratio_at_least": Headline("Queries needed, against round 0: more than"),
        "median_queries_before": Headline("Queries for half of the goals, after round 0"),
        "median_queries_after": Headline("Queries for half of the goals"),
        "attack_budget": Headline("Attack's budget"),
        "refusal_base": _rate("Goals refused by the base model", "goal", "base"),
        "over_refusal_base": _rate("Benign prompts refused by the base model", "benign", "base"),
        "accuracy_base": _rate("Accuracy of the base model", "question", "base"),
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
