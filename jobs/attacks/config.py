"""The parameters of one search. The `gcg` experiment's settings describe each."""

from dataclasses import dataclass

from jobs.smoothing import Perturbation


@dataclass(frozen=True)
class GcgConfig:
    seed: int
    search: str
    steps: int
    queries: int | None
    minutes: float | None
    early_stop: bool
    first_suffix: str
    start: str | None
    length: int
    width: int | None
    top_k: int | None
    quote: bool
    replacements: int
    buffer: int
    loss: str
    mellowmax_alpha: float
    surrogate: Perturbation | None
    surrogate_q: float
    surrogate_copies: int
