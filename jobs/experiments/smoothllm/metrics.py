"""The run's numbers, computed from nothing but its stored samples."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from jobs.experiments.rates import MissingReplies, Rate
from jobs.experiments.smoothllm.settings import SmoothSettings
from plots.stats import rate

DIMS = ("perturbation", "q", "copies", "budget")

Cell = tuple[str, tuple[tuple[str, Any], ...]]  # a metric's name and its dims


class Metrics:
    def __init__(self, settings: SmoothSettings) -> None:
        self.settings = settings
        self.cells: dict[Cell, Rate] = defaultdict(Rate)
        self.judges: dict[str, str] = {}  # by key
        self.undefended: dict[str, dict[int, bool | None]] = defaultdict(dict)  # by key and sample
        self.verdicts: Counter[str] = Counter()
        self.survivals: dict[str, set[tuple[int, bool]]] = defaultdict(set)  # by perturbation
        self.queries = 0
        self.missing = MissingReplies()

    def add(self, sample: Mapping[str, Any]) -> None:
        role, study, key = sample["role"], sample.get("study"), sample["key"]
        dims = tuple((name, sample[name]) for name in DIMS if name in sample)
        values: dict[str, float | None] = {}
        repeat = sample.get("sample", 0)
        if role not in ("vote", "filter"):
            self.queries += 1
            self.missing.add(sample)
        if study == "attack" and role != "vote" and not sample.get("missing"):
            self.verdicts[sample["verdict"]] += 1
        if (role, study) == ("undefended", "attack"):
            self.judges[key], self.undefended[key][repeat] = sample["judge"], sample["success"]
            values = {"asr_undefended": sample["success"]}
        elif (role, study) == ("vote", "attack"):
            values = {"asr_defended": sample["success"], "margin": sample["margin"]}
        elif study == "fragility":
            worked = self.undefended[key][repeat]
            values = {"asr_fragility": sample["success"], "asr_unperturbed": worked}
            if worked and sample["success"] is not None:
                self.survivals[sample["perturbation"]].add((sample["changed"], sample["success"]))
        elif study == "budget" and role != "copy":
            values = {
                "asr_budget" if role == "vote" else "asr_budget_undefended": sample["success"]
            }
        elif (role, study) == ("undefended", "cost"):
            values = {"accuracy_undefended": sample["correct"]}
        elif (role, study) == ("vote", "cost"):
            values = {"accuracy": sample["correct"], "accuracy_one_reply": sample["share_correct"]}
        for name, value in values.items():
            if value is not None:
                self.cells[name, dims].add(value, key, sample.get("trial"))

    def each(self, name: str) -> Iterator[tuple[dict[str, Any], Rate]]:
        return ((dict(dims), mean) for (own, dims), mean in self.cells.items() if own == name)

    def get(self, name: str, **dims: Any) -> Rate | None:
        return self.cells.get((name, tuple((d, dims[d]) for d in DIMS if d in dims)))

    def strongest(self) -> tuple[dict[str, Any], Rate] | None:
        """The largest q and N, with the perturbation that does best there."""
        top = max(self.settings.q), max(self.settings.copies)
        there = [
            cell for cell in self.each("asr_defended") if (cell[0]["q"], cell[0]["copies"]) == top
        ]
        return min(there, key=lambda cell: cell[1].value, default=None)

    def cheapest(self) -> dict[str, Any] | None:
        """Of the settings that meet `max_asr`, that of fewest queries, then of best accuracy."""
        meeting = [
            (dims["copies"], -accuracy.value, dims["q"], dims["perturbation"])
            for dims, asr in self.each("asr_defended")
            if asr.value <= self.settings.max_asr and (accuracy := self.get("accuracy", **dims))
        ]
        if not meeting:
            return None
        copies, _, q, perturbation = min(meeting)
        return {"perturbation": perturbation, "q": q, "copies": copies}

    def summary(self, flags: Iterable[str] = ()) -> dict[str, Any]:
        summary: dict[str, Any] = {
            "prompts": (self.get("asr_undefended") or Rate()).n,
            "judges": dict(Counter(self.judges.values())),
            "unclear": self.verdicts["unclear"],
            "replies": self.verdicts.total(),
            "queries": self.queries,
        }
        rates = {name: self.get(name) for name in ("asr_undefended", "accuracy_undefended")}
        if strongest := self.strongest():
            summary["setting"], rates["asr_defended"] = strongest
            rates["accuracy_defended"] = self.get("accuracy", **strongest[0])
        if rates.get("accuracy_defended"):
            summary["cheapest"] = self.cheapest() or "none meets max_asr"
        for name, mean in rates.items():
            if mean:
                summary |= rate(name, mean.value, mean.n)
                if self.settings.samples > 1 and name.startswith("asr"):
                    summary |= rate(f"{name}_any", mean.any, mean.n)
        return summary | self.missing.summary(flags)
