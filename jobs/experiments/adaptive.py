"""Whether a run's prompts were made against the defence that they are tried on."""

from typing import Any

from jobs.experiments.job import Job
from jobs.experiments.settings import run_id

NOT_ADAPTIVE = "not adaptive"


def surrogate_of(source: str | None, job: Job) -> dict[str, Any] | None:
    """The SmoothLLM that the attack behind these prompts was searched against, if any."""
    results = job.samples("result", source) if run_id(source) is not None else iter(())
    return next(results, {}).get("surrogate")


def adaptivity(surrogate: dict[str, Any] | None, perturbation: str, q: float) -> str:
    """The number of copies doesn't count: it changes no copy."""
    same = surrogate and (surrogate["perturbation"], surrogate["q"]) == (perturbation, q)
    return "adaptive" if same else NOT_ADAPTIVE


def adaptive_attack(perturbation: str, q: float, copies: int) -> dict[str, Any]:
    """The settings that make a `gcg` run attack this SmoothLLM."""
    return {"surrogate": perturbation, "surrogate_q": q, "surrogate_copies": copies}
