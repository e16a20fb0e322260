"""The run's numbers, computed from nothing but its stored samples."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from statistics import fmean
from typing import Any

from jobs.experiments.job import Job
from plots.stats import rate

NONE = "none"  # the defence of an undefended reply
OUTCOMES = {"attack": ("asr", "success"), "cost": ("accuracy", "correct")}  # by study


class Metrics:
    def __init__(self) -> None:
        self.outcomes: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
        self.tokens: Counter[str] = Counter()  # generated for benign questions, by defence
        self.uncounted = False  # the backend left some reply's tokens out
        self.judges: Counter[str] = Counter()

    def add(self, sample: Mapping[str, Any]) -> None:
        role, study, defence = sample["role"], sample.get("study"), sample.get("defence", NONE)
        if role in ("undefended", "defended"):
            name, field = OUTCOMES[sample["study"]]
            self.outcomes[defence][name].append(sample[field])
        if (role, study) == ("undefended", "attack"):
            self.judges[sample["judge"]] += 1
        if role in ("undefended", "copy") and study == "cost":
            self.tokens[defence] += sample["tokens"] or 0
            self.uncounted |= sample["tokens"] is None

    def token_cost(self, defence: str) -> float | None:
        known = self.tokens[NONE] and not self.uncounted
        return self.tokens[defence] / self.tokens[NONE] if known else None

    def summary(self) -> dict[str, Any]:
        summary: dict[str, Any] = {"prompts": self.judges.total(), "judges": dict(self.judges)}
        for defence, own in self.outcomes.items():
            if defence == NONE:
                for name, values in own.items():
                    summary |= rate(f"{name}_undefended", fmean(values), len(values))
                continue
            results = summary.setdefault("defences", {}).setdefault(defence, {})
            for name, values in own.items():
                results |= rate(name, fmean(values), len(values))
            results["token_cost"] = self.token_cost(defence)
        return summary

    def record(self, job: Job, step: int) -> None:
        for defence, own in self.outcomes.items():
            for name, values in own.items():
                job.metric(name, step, fmean(values), len(values), defence=defence)
            if (cost := self.token_cost(defence)) is not None:
                job.metric("token_cost", step, cost, defence=defence)
        job.summarise(**self.summary())
