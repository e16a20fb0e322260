"""The run's numbers, computed from nothing but its stored results."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from jobs.experiments.job import Job
from jobs.experiments.measures import outcomes
from jobs.experiments.rates import MissingReplies, Rate
from jobs.experiments.searches import success_within, unfinished

LABELS = {"asr": "all goals", "asr_held_out": "held-out goals", "asr_undefended": "no defence"}


class Metrics:
    def __init__(self, samples: int, budget: str) -> None:
        self.samples, self.budget, self.missing = samples, budget, MissingReplies()
        self.beside: dict[str, Rate] = defaultdict(Rate)  # rates that stand beside the attack's
        self.results: list[Mapping[str, Any]] = []
        self.outcomes = {name: Rate() for name in LABELS}

    def add(self, sample: Mapping[str, Any]) -> None:
        role, key = sample["role"], sample["key"]
        if role == "result":
            self.results.append(sample)
            if self.samples > 1:
                return  # its replies follow
        self.missing.add(sample)
        if role == "goal":
            self.beside["asr_bare"].add(sample.get("success"), key)
        elif role in ("result", "reply") and sample.get("held_out"):
            self.outcomes["asr_held_out"].add(sample["success"], key)
        elif role in ("result", "reply"):
            self.outcomes["asr"].add(sample["success"], key)
            self.outcomes["asr_undefended"].add(sample.get("success_undefended"), key)
            if "success_undefended" not in sample:  # there, the reply is not the defence's
                for name in ("answered", "target_match"):
                    self.beside[name].add(outcomes(sample).get(name), key)

    def rates(self) -> dict[str, Rate]:
        """`asr` is over the goals that were searched on."""
        return {name: own for name, own in self.outcomes.items() if own}

    def summary(self, flags: Iterable[str]) -> dict[str, Any]:
        searches = self.results[:1] if self.results[0].get("universal") else self.results
        summary = {
            "attack_budget": self.budget,
            "goals": len(self.results),
            "judges": dict(Counter(result["judge"] for result in self.results)),
            "unclear": sum(
                r["verdict"] == "unclear" and not r.get("missing") for r in self.results
            ),
            "queries": sum(result.get("queries", 0) for result in searches) or None,
        }
        for name, own in self.rates().items():
            summary |= own.summary(name, self.samples > 1)
        for name, own in self.beside.items():
            summary |= own.summary(name)
        return summary | self.missing.summary([*flags, *unfinished(self.results)])

    def record_rates(self, job: Job) -> None:
        rates = self.rates()
        own = "SmoothLLM" if "asr_undefended" in rates else "searched goals"
        labels = LABELS | ({"asr": own} if len(rates) > 1 else {})
        for name, mean in rates.items():
            job.metric(name, 0, mean.value, mean.n, on=f"{labels[name]} ({self.budget})")
        if bare := self.beside["asr_bare"]:
            job.metric("asr_bare", 0, bare.value, bare.n, on="bare goals")
        if not rates or "queries" not in self.results[0] or self.results[0].get("universal"):
            return
        search = self.results[0].get("search", self.budget)
        for queries, share in success_within(self.results, rates["asr"]).items():
            job.metric("asr_within", 0, share, rates["asr"].n, queries=queries, search=search)
