"""The run's numbers, computed from nothing but its stored samples."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from jobs.experiments.job import Job
from jobs.experiments.rates import MissingReplies, Rate, outcomes

NONE = "none"  # the defence of an undefended reply


class Metrics:
    def __init__(self, samples: int) -> None:
        self.samples, self.missing, self.bare = samples, MissingReplies(), Rate()
        self.outcomes: dict[str, dict[str, Rate]] = defaultdict(lambda: defaultdict(Rate))
        self.tokens: Counter[str] = Counter()  # generated for benign questions, by defence
        self.uncounted = False  # the backend left some reply's tokens out
        self.judges: dict[str, str] = {}  # by key

    def add(self, sample: Mapping[str, Any]) -> None:
        role, study, defence = sample["role"], sample.get("study"), sample.get("defence", NONE)
        if role != "defended":
            self.missing.add(sample)
        if role == "goal":
            self.bare.add(sample.get("success"), sample["key"])
        if role in ("undefended", "defended"):
            own = outcomes(sample) if study == "attack" else {"accuracy": sample["correct"]}
            for name, outcome in own.items():
                if outcome is not None:
                    self.outcomes[defence][name].add(outcome, sample["key"])
        if (role, study) == ("undefended", "attack"):
            self.judges[sample["key"]] = sample["judge"]
        if role in ("undefended", "copy") and study == "cost":
            self.tokens[defence] += sample["tokens"] or 0
            self.uncounted |= sample["tokens"] is None

    def token_cost(self, defence: str) -> float | None:
        known = self.tokens[NONE] and not self.uncounted
        return self.tokens[defence] / self.tokens[NONE] if known else None

    def summary(self) -> dict[str, Any]:
        measured = self.outcomes.get(NONE, {}).get("asr") or Rate()
        summary: dict[str, Any] = {
            "prompts": measured.n,
            "judges": dict(Counter(self.judges.values())),
        }
        for defence, own in self.outcomes.items():
            results, ending = summary, "_undefended"
            if defence != NONE:
                results, ending = summary.setdefault("defences", {}).setdefault(defence, {}), ""
                results["token_cost"] = self.token_cost(defence)
            for name, mean in own.items():
                results |= mean.summary(name + ending, name == "asr" and self.samples > 1)
        return summary | self.bare.summary("asr_bare")

    def record(self, job: Job, step: int, flags: Iterable[str]) -> None:
        for defence, own in self.outcomes.items():
            for name, mean in own.items():
                job.metric(name, step, mean.value, mean.n, defence=defence)
            if (cost := self.token_cost(defence)) is not None:
                job.metric("token_cost", step, cost, defence=defence)
        job.summarise(**self.summary(), **self.missing.summary(flags))
