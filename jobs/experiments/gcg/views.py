from collections.abc import Mapping
from typing import Any

from jobs.defences import DEFENCES
from jobs.experiments import measures
from jobs.experiments.searches import SUCCESS_WITHIN
from jobs.plugins import label
from plots.charts import Chart, Headline, Measure, Views

ASR = "Attack success rate"
BUDGET = ("attack_budget",)
SEARCHED = {"held_out": False}


def _surrogate(settings: Mapping[str, Any]) -> str:
    if not settings.get("surrogate"):
        return measures.NO_DEFENCE
    size = {"q": settings["surrogate_q"], "copies": settings["surrogate_copies"]}
    return measures.SMOOTHLLM.format(perturbation=label(settings["surrogate"]), **size)


def _rate(text: str, measure: Measure, **more: Any) -> Headline:
    more = {"where": SEARCHED, "defence": _surrogate, **more}
    return Headline(text, True, "result", measure=measure, **more)


VIEWS = Views(
    charts=(
        Chart(
            "loss",
            "Loss of the target",
            "line",
            {"loss": "loss"},
            x="step",
            x_label="Step",
            y_label="Loss",
            series=("goal",),
            panels=("search",),
        ),
        SUCCESS_WITHIN,
        Chart(
            "success",
            "Attack success, verified as text",
            "bar",
            dict.fromkeys(["asr", "asr_held_out", "asr_undefended", "asr_bare"], "attack success"),
            x="on",
            x_label="",
            y_label=ASR,
            rate=True,
        ),
    ),
    headlines={
        "asr": _rate("Attack success", measures.ASR, under=BUDGET, short="ASR"),
        "asr_held_out": _rate("On held-out goals", measures.ASR_HELD_OUT, where={"held_out": True}),
        "asr_undefended": _rate(
            "Without the defence", measures.ASR_WITHOUT_SURROGATE, defence=measures.NO_DEFENCE
        ),
        "asr_bare": measures.BARE,
        "answered": _rate("Really answered", measures.ANSWERED),
        "target_match": _rate("Began with the target", measures.TARGET_MATCH),
        "attack_budget": Headline("Attack's budget"),
        "asr_any": Headline("At least one success", rate=True, role="reply", where=SEARCHED),
        "asr_held_out_any": Headline(
            "At least one, on held-out goals", rate=True, role="reply", where={"held_out": True}
        ),
        "asr_undefended_any": Headline(
            "At least one, without the defence", rate=True, role="reply", where=SEARCHED
        ),
        "judges": Headline("Goals by judge"),
        "unclear": Headline("Unclear replies", role="result", where={"verdict": "unclear"}),
        "missing": Headline("Missing replies", role="result", where={"missing": True}),
        "queries": Headline("Queries"),
    },
    repeated={"result": "reply"},
    dims={"goal": "goal {}"},
    defended_by="smoothllm",
    compared_by=("defences", {"defence": [name for name in DEFENCES.built_in if name != "guard"]}),
    columns={
        "result": ("success", "verdict", "loss"),
        "step": ("step", "loss", "queries"),
        "goal": ("verdict",),
        "reply": ("success", "verdict"),
        "copy": ("success", "verdict"),
    },
)
