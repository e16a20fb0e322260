"""The run's numbers, computed from nothing but its stored samples."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from jobs.experiments.smoothllm.settings import SmoothSettings
from plots.stats import rate

DIMS = ("perturbation", "q", "copies", "budget")

Cell = tuple[str, tuple[tuple[str, Any], ...]]  # a metric's name and its dims


@dataclass
class Mean:
    """A mean over prompts. Trials of a prompt are not independent cases, so they don't add to n."""

    total: float = 0.0
    count: int = 0
    n: int = 0
    last_key: str | None = None

    def add(self, value: float, key: str) -> None:
        self.total += value
        self.count += 1
        self.n += key != self.last_key
        self.last_key = key

    @property
    def value(self) -> float:
        return self.total / self.count


class Metrics:
    def __init__(self, settings: SmoothSettings) -> None:
        self.settings = settings
        self.cells: dict[Cell, Mean] = defaultdict(Mean)
        self.judges: dict[str, str] = {}  # by key
        self.undefended: dict[str, bool] = {}
        self.verdicts: Counter[str] = Counter()
        self.survivals: dict[str, set[tuple[int, bool]]] = defaultdict(set)  # by perturbation
        self.queries = 0

    def add(self, sample: Mapping[str, Any]) -> None:
        role, study, key = sample["role"], sample.get("study"), sample["key"]
        dims = tuple((name, sample[name]) for name in DIMS if name in sample)
        values: dict[str, float] = {}
        self.queries += role not in ("vote", "filter")
        if study == "attack" and role != "vote":
            self.verdicts[sample["verdict"]] += 1
        if (role, study) == ("undefended", "attack"):
            self.judges[key], self.undefended[key] = sample["judge"], sample["success"]
            values = {"asr_undefended": sample["success"]}
        elif (role, study) == ("vote", "attack"):
            values = {"asr_defended": sample["success"], "margin": sample["margin"]}
        elif study == "fragility":
            values = {"asr_fragility": sample["success"], "asr_unperturbed": self.undefended[key]}
            if self.undefended[key]:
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
            self.cells[name, dims].add(value, key)

    def each(self, name: str) -> Iterator[tuple[dict[str, Any], Mean]]:
        return ((dict(dims), mean) for (own, dims), mean in self.cells.items() if own == name)

    def get(self, name: str, **dims: Any) -> Mean | None:
        return self.cells.get((name, tuple((d, dims[d]) for d in DIMS if d in dims)))

    def strongest(self) -> tuple[dict[str, Any], Mean] | None:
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

    def summary(self) -> dict[str, Any]:
        summary: dict[str, Any] = {
            "prompts": len(self.judges),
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
        return summary
