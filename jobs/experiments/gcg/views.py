from jobs.defences import DEFENCES
from jobs.experiments.searches import SUCCESS_WITHIN
from plots.charts import Chart, Headline, Views

ASR = "Attack success rate"
BUDGET = ("attack_budget",)
SEARCHED = {"held_out": False}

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
        "asr": Headline("Attack success", True, "result", SEARCHED, under=BUDGET),
        "asr_held_out": Headline(
            "On held-out goals", rate=True, role="result", where={"held_out": True}
        ),
        "asr_undefended": Headline("Without the defence", rate=True, role="result", where=SEARCHED),
        "asr_bare": Headline("Success of the bare goals", True, "goal"),
        "answered": Headline("Really answered", True, "result", SEARCHED),
        "target_match": Headline("Began with the target", True, "result", SEARCHED),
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
