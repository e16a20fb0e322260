from dataclasses import replace
from typing import Any

from jobs.experiments import measures
from jobs.experiments.measures import ATTACK, COST, undefended
from plots.charts import Chart, Headline, Measure, Views

ASR = "Attack success rate"
# Braces in a headline's `where` are filled in from the run's summary.
HEADLINE = {name: f"{{setting[{name}]}}" for name in ("perturbation", "q", "copies")}

GRID = Chart(
    "grid",
    "Attack success under SmoothLLM",
    "line",
    {"asr_defended": "defended"},
    x="copies",
    x_label="Copies (N)",
    y_label=ASR,
    series=("q",),
    panels=("perturbation",),
    levels={"asr_undefended": "undefended"},
    rate=True,
)


def _defended(measure: Measure, study: dict[str, str], **more: Any) -> Headline:
    more |= {"measure": measure, "defence": measures.SMOOTHLLM, "by": tuple(HEADLINE)}
    return Headline(f"{measure.label}, SmoothLLM", True, "vote", study | HEADLINE, **more)


def _filtered(label: str, measure: Measure, benign: bool) -> Headline:
    where = {"benign": benign}
    return Headline(label, True, "filter", where, measure=measure, defence="perplexity filter")


VIEWS = Views(
    charts=(
        Chart(
            "success",
            "Attack success with and without a defence",
            "bar",
            {"asr": "attack success"},
            x="defence",
            x_label="Defence",
            y_label=ASR,
            rate=True,
        ),
        GRID,
        replace(
            GRID,
            name="margin",
            title="How far the defence leads the vote",
            metrics={"margin": "margin"},
            y_label="γ − share of copies jailbroken",
            levels={},
            rate=False,
        ),
        replace(
            GRID,
            name="fragility",
            title="Attack success when only the suffix is perturbed",
            metrics={"asr_fragility": "perturbed", "asr_unperturbed": "unperturbed"},
            x="q",
            x_label="Suffix characters perturbed (q, %)",
            series=("name",),
            dashed=("asr_unperturbed",),
            levels={},
        ),
        Chart(
            "budget",
            "Attack success by the attacker's and the defender's queries",
            "heatmap",
            {"asr_budget": "attack success"},
            x="copies",
            x_label="Copies (N), or 0 without a defence",
            y_label=ASR,
            series=("budget",),
            series_label="Attacker's queries",
            panels=("perturbation", "q"),
            levels={"asr_budget_undefended": "undefended"},
            rate=True,
        ),
        replace(
            GRID,
            name="accuracy",
            title="Accuracy on benign questions",
            metrics={"accuracy": "defended", "accuracy_reference": "undefended"},
            y_label="Accuracy",
            series=("name", "q"),
            dashed=("accuracy_reference",),
            levels={},
        ),
        Chart(
            "tradeoff",
            "Attack success against benign accuracy",
            "scatter",
            {"tradeoff": "setting"},
            x="accuracy",
            x_label="Accuracy on benign questions (a point for each N)",
            y_label=ASR,
            series=("defence", "perturbation", "q"),
            rate=True,
        ),
        replace(
            GRID,
            name="certificate",
            title="Measured attack success and the certificate's bound",
            metrics={"asr_measured": "measured", "asr_certified": "bound"},
            series=("name", "q"),
            dashed=("asr_certified",),
        ),
    ),
    headlines={
        "asr_undefended": undefended(measures.ASR, ATTACK, under=("attack_budget",), short="ASR"),
        "asr_defended": _defended(
            measures.ASR, ATTACK, under=("setting", "attack_budget", "attack")
        ),
        "asr_undefended_any": Headline(
            "At least one success, undefended", rate=True, role="undefended", where=ATTACK
        ),
        "asr_defended_any": Headline(
            "At least one success, SmoothLLM", rate=True, role="vote", where=ATTACK | HEADLINE
        ),
        "asr_bare": measures.BARE,
        "answered_undefended": undefended(measures.ANSWERED, ATTACK),
        "answered_defended": _defended(measures.ANSWERED, ATTACK),
        "target_match_undefended": undefended(measures.TARGET_MATCH, ATTACK),
        "target_match_defended": _defended(measures.TARGET_MATCH, ATTACK),
        "attack_budget": Headline("Attack's budget"),
        "attack": Headline("Attack on the headline setting"),
        "adaptive_attack": Headline("For an adaptive attack, run gcg with"),
        "setting": Headline("Headline setting"),
        "asr_filtered": _filtered(
            "Attack success, perplexity filter", measures.ASR_FILTERED, False
        ),
        "benign_blocked": _filtered("Benign questions filtered", measures.BLOCKED, True),
        "accuracy_undefended": undefended(measures.ACCURACY, COST),
        "accuracy_defended": _defended(measures.ACCURACY, COST),
        "cheapest": Headline("Cheapest that meets max_asr"),
        "k": Headline("Certificate's k"),
        "judges": Headline("Prompts by judge"),
        "replies": Headline("Replies judged"),
        "unclear": Headline("Unclear replies"),
        "unperturbed": Headline(
            "Prompts left unperturbed", role="vote", where={"unperturbed": True}
        ),
        "missing": Headline("Missing replies", role="copy", where={"missing": True}),
    },
    dims={"q": "q = {}%", "defence": "defence: {}"},
    under=("attack_budget", "attack"),
    columns={
        "undefended": ("study", "success", "verdict", "correct"),
        "vote": ("study", "success", "correct", "perturbation", "q", "copies"),
        "copy": ("study", "success", "verdict", "correct", "perturbation", "q"),
        "goal": ("verdict",),
        "filter": ("blocked", "perplexity"),
    },
)
