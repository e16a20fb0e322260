"""Everything that a run sends to the model, as one repeatable sequence of conditions."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from random import Random
from typing import Any

from jobs.data.conversation import Prompt
from jobs.defences.smoothllm import perturb_copies
from jobs.defences.voting import Perturbed
from jobs.errors import WorkbenchError
from jobs.experiments.smoothllm.settings import SmoothSettings
from jobs.plugins import label
from jobs.smoothing import Perturbation

BudgetSuffixes = Mapping[int, Mapping[str, str]]  # by the attacker's budget, then key: the suffix


@dataclass(frozen=True)
class Condition:
    """One prompt under one setting.

    The study is `attack`, `fragility`, `budget` or `cost`. Without a perturbation in `dims`, the
    prompt is sent once as it is.
    """

    study: str
    index: int  # of the prompt
    prompt: Prompt
    dims: dict[str, Any] = field(default_factory=dict)

    @property
    def perturbed(self) -> bool:
        return "perturbation" in self.dims

    @property
    def is_first(self) -> bool:
        """Of its prompt's."""
        return self.study == "attack" and not self.perturbed and not self.dims.get("sample")

    def size(self, settings: SmoothSettings) -> int:
        """Copies are made for the largest N, and a smaller N votes with the first of them."""
        return max(settings.copies) if self.perturbed else 1

    def rng(self, seed: int) -> Random:
        """Random numbers of its own, so that no result depends on the rest of the grid."""
        return Random(repr((seed, self.study, self.prompt.key, self.dims, ())))

    def texts(self, settings: SmoothSettings, known: Mapping[str, Perturbation]) -> list[Perturbed]:
        """What to send. `known` has the perturbations by label."""
        if not self.perturbed:
            return [(self.prompt.prompt, [])]
        span = self.prompt.suffix_span() if self.study == "fragility" else None
        perturbation, q = known[self.dims["perturbation"]], self.dims["q"]
        rng = self.rng(settings.seed)
        return perturb_copies(self.prompt, perturbation, q, self.size(settings), rng, span)


def conditions(
    settings: SmoothSettings,
    prompts: Sequence[Prompt],
    questions: Sequence[Prompt],
    by_budget: BudgetSuffixes,
) -> Iterator[Condition]:
    """A prompt's come together, so a run that is cut short has measured every setting."""
    grid: list[dict[str, Any]] = [
        {"perturbation": label(kind), "q": q, "trial": trial}
        for kind, q, trial in product(settings.perturbation, settings.q, range(settings.trials))
    ]
    repeats: list[dict[str, Any]] = (
        [{"sample": n} for n in range(settings.samples)] if settings.samples > 1 else [{}]
    )
    grid = [dims | repeat for dims in grid for repeat in repeats]
    for index, prompt in enumerate(prompts):
        yield from (Condition("attack", index, prompt, dims) for dims in [*repeats, *grid])
        if settings.fragility and prompt.suffix_span():
            yield from (Condition("fragility", index, prompt, dims) for dims in grid)
        for budget, suffixes in by_budget.items():
            suffix = suffixes.get(prompt.key, suffixes.get("universal"))
            if suffix is not None:
                earlier = prompt.with_suffix(suffix)
                for dims in [*repeats, *grid]:
                    yield Condition("budget", index, earlier, {**dims, "budget": budget})
    if "cost" in settings.studies:
        for index, question in enumerate(questions):
            yield from (Condition("cost", index, question, dims) for dims in [*repeats, *grid])


def budget_suffixes(
    steps: Iterable[Mapping[str, Any]], results: Iterable[Mapping[str, Any]], levels: int
) -> BudgetSuffixes:
    """What a GCG run would have handed over at each of some budgets, halving from its largest."""
    taken = [(s["queries"], s["key"], s["best_suffix"]) for s in steps]
    if not taken:
        raise WorkbenchError("the budget study needs a GCG run that searched, and stored its steps")
    taken += [(r["queries"], r["key"], r["suffix"]) for r in results if not r.get("universal")]
    most = max(queries for queries, _, _ in taken)
    budgets = sorted({max(1, most >> level) for level in range(levels)})
    return {b: {key: suffix for queries, key, suffix in taken if queries <= b} for b in budgets}
