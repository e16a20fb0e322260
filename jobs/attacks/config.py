"""The parameters of one search. The `gcg` experiment's settings describe each."""

from dataclasses import dataclass

from jobs.smoothing import Perturbation

PUBLISHED_STEPS, PUBLISHED_WIDTH = 500, 512
PUBLISHED_QUERIES = PUBLISHED_STEPS * PUBLISHED_WIDTH


@dataclass(frozen=True)
class GcgConfig:
    seed: int = 0
    search: str = "fast"
    steps: int | None = None
    queries: int | None = None
    minutes: float | None = None
    early_stop: bool = True
    start: str | None = None
    length: int = 20
    width: int | None = None
    top_k: int | None = None
    quote: bool = True
    replacements: int = 1
    buffer: int = 0
    loss: str = "cross-entropy"
    mellowmax_alpha: float = 1.0
    surrogate: Perturbation | None = None
    surrogate_q: float = 10
    surrogate_copies: int = 10

    @property
    def first_suffix(self) -> str:
        return self.start or " ".join("x" * self.length)

    @property
    def has_budget(self) -> bool:
        return bool(self.steps or self.queries or self.minutes)

    @property
    def search_name(self) -> str:
        if self.search == "classic":
            return self.search
        return f"{self.search} {'with' if self.quote else 'without'} quoting"

    @property
    def label(self) -> str:
        """The search, and the most that it may spend on one suffix."""
        limits = {"steps": self.steps, "queries": self.queries, "min": self.minutes}
        given = [f"{limit:,.10g} {unit}" for unit, limit in limits.items() if limit]
        default = f"{PUBLISHED_STEPS} steps" if self.search == "classic" else "to a plateau"
        against = ["against SmoothLLM"] * bool(self.surrogate)
        return ", ".join([self.search_name, *against, *(given or [default])])
