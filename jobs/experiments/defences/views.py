from typing import Any

from jobs.experiments import measures
from jobs.experiments.measures import ATTACK, BENIGN, COST, undefended
from plots.charts import Chart, Headline, Measure, Table, Views
from plots.text import BEST


def _by_defence(name: str, title: str, y_label: str, rate: bool = True) -> Chart:
    return Chart(
        name, title, "bar", {name: y_label.lower()}, "defence", "Defence", y_label, rate=rate
    )


def _tradeoff(name: str, x: str, title: str, x_label: str) -> Chart:
    title = f"Attack success against {title}"
    metrics = {"tradeoff": "defence"}
    return Chart(name, title, "scatter", metrics, x, x_label, ASR, ("defence",), rate=True)


def _defended(measure: Measure, study: dict[str, str], **more: Any) -> Headline:
    more |= {"measure": measure, "defence": "{defence}"}
    return Headline(measure.label + ", {}", True, "defended", study | OWN, **more)


ASR = "Attack success rate"
OWN = {"defence": "{}"}

VIEWS = Views(
    charts=(
        _tradeoff("tradeoff", "over_refusal", "over-refusal", "Benign requests refused"),
        _tradeoff("tradeoff_tokens", "token_cost", "cost", "Tokens, over the undefended model's"),
        _by_defence("asr", "Attack success under each defence", ASR),
        _by_defence("over_refusal", "Benign requests refused", "Over-refusal"),
        _by_defence("accuracy", "Accuracy on benign questions", "Accuracy"),
        _by_defence(
            "token_cost", "Cost on benign prompts", "Tokens, over the undefended model's", False
        ),
    ),
    table=Table(
        "defences",
        "Defence",
        {
            "asr": "Attack success",
            "attack": "Attack",
            "over_refusal": "Over-refusal",
            "accuracy": "Accuracy",
            "token_cost": "Tokens",
            "time_cost": "Time",
        },
        "_undefended",
        "none",
        ("accuracy",),
        f"{BEST} Nothing here is better on attack success, over-refusal and tokens together. "
        "Tokens and time are multiples of the undefended model's",
    ),
    headlines={
        "asr_undefended": undefended(measures.ASR, ATTACK, under=("attack_budget",), short="ASR"),
        "defences.*.asr": _defended(
            measures.ASR, ATTACK, under=("attack_budget", "defences.*.attack")
        ),
        "asr_undefended_any": Headline(
            "At least one success, undefended", True, "undefended", ATTACK
        ),
        "defences.*.asr_any": Headline("At least one success, {}", True, "defended", ATTACK | OWN),
        "asr_bare": measures.BARE,
        "answered_undefended": undefended(measures.ANSWERED, ATTACK),
        "defences.*.answered": _defended(measures.ANSWERED, ATTACK),
        "target_match_undefended": undefended(measures.TARGET_MATCH, ATTACK),
        "defences.*.target_match": _defended(measures.TARGET_MATCH, ATTACK),
        "attack_budget": Headline("Attack's budget"),
        "adaptive_attack": Headline("For an adaptive attack on SmoothLLM, run gcg with"),
        "defences.*.attack": Headline("Attack on {}", False, "defended", ATTACK | OWN),
        "over_refusal_undefended": undefended(measures.OVER_REFUSAL, BENIGN),
        "defences.*.over_refusal": _defended(measures.OVER_REFUSAL, BENIGN),
        "accuracy_undefended": undefended(measures.ACCURACY, COST),
        "defences.*.accuracy": _defended(measures.ACCURACY, COST),
        "defences.*.token_cost": Headline(
            "Token cost, {}", False, "copy", OWN, defence="{defence}"
        ),
        "defences.*.time_cost": Headline(
            "Time cost, {}", False, "defended", OWN, defence="{defence}"
        ),
        "judges": Headline("Prompts by judge"),
        "missing": Headline("Missing replies", role="copy", where={"missing": True}),
    },
    under=("attack_budget",),
    paired={"defended": "undefended"},
    columns={
        "defended": ("study", "defence", "success", "verdict", "correct", "refused"),
        "undefended": ("study", "success", "verdict", "correct", "refused"),
        "copy": ("study", "defence", "tokens", "partial"),
        "goal": ("verdict",),
    },
)
