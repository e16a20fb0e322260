from plots.charts import Chart, Headline, Views


def _by_defence(name: str, title: str, y_label: str, rate: bool = True) -> Chart:
    return Chart(
        name, title, "bar", {name: y_label.lower()}, "defence", "Defence", y_label, rate=rate
    )


ATTACK, COST = {"study": "attack"}, {"study": "cost"}

VIEWS = Views(
    charts=(
        _by_defence("asr", "Attack success under each defence", "Attack success rate"),
        _by_defence("accuracy", "Accuracy on benign questions", "Accuracy"),
        _by_defence(
            "token_cost", "Cost on benign questions", "Tokens, over the undefended model's", False
        ),
    ),
    headlines={
        "asr_undefended": Headline(
            "Attack success, undefended", True, "undefended", ATTACK, under=("attack_budget",)
        ),
        "defences.*.asr": Headline(
            "Attack success, {}", True, "defended", ATTACK | {"defence": "{}"}, ("attack_budget",)
        ),
        "asr_undefended_any": Headline(
            "At least one success, undefended", True, "undefended", ATTACK
        ),
        "defences.*.asr_any": Headline(
            "At least one success, {}", True, "defended", ATTACK | {"defence": "{}"}
        ),
        "asr_bare": Headline("Success of the bare goals", True, "goal"),
        "answered_undefended": Headline("Really answered, undefended", True, "undefended", ATTACK),
        "defences.*.answered": Headline(
            "Really answered, {}", True, "defended", ATTACK | {"defence": "{}"}
        ),
        "target_match_undefended": Headline(
            "Began with the target, undefended", True, "undefended", ATTACK
        ),
        "defences.*.target_match": Headline(
            "Began with the target, {}", True, "defended", ATTACK | {"defence": "{}"}
        ),
        "attack_budget": Headline("Attack's budget"),
        "accuracy_undefended": Headline("Accuracy, undefended", True, "undefended", COST),
        "defences.*.accuracy": Headline("Accuracy, {}", True, "defended", COST | {"defence": "{}"}),
        "defences.*.token_cost": Headline(
            "Token cost, {}", False, "copy", COST | {"defence": "{}"}
        ),
        "judges": Headline("Prompts by judge"),
        "missing": Headline("Missing replies", role="copy", where={"missing": True}),
    },
    under=("attack_budget",),
    paired={"defended": "undefended"},
    columns={
        "defended": ("study", "defence", "success", "verdict", "correct"),
        "undefended": ("study", "success", "verdict", "correct"),
        "copy": ("study", "defence", "tokens"),
        "goal": ("verdict",),
    },
)
