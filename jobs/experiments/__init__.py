"""The registry. An experiment is a package with `settings`, `views` and `run` modules."""

import os
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from jobs.errors import UsageError
from jobs.plugins import entry_points

if TYPE_CHECKING:
    from jobs.experiments.job import Job
    from jobs.experiments.settings import Settings
    from plots.charts import Views

PACKAGES = {
    "gcg": "jobs.experiments.gcg",
    "smoothllm": "jobs.experiments.smoothllm",
    "defences": "jobs.experiments.defences",
    "dpgan": "jobs.experiments.dpgan",
    "critic": "jobs.experiments.critic",
    "gpt-bert": "jobs.experiments.gpt_bert",
    "harden": "jobs.experiments.harden",
}


@dataclass(frozen=True)
class Experiment:
    """Each part is imported when it is asked for. Only `run` brings in torch."""

    kind: str
    package: str

    @property
    def settings(self) -> "type[Settings]":
        return import_module(f"{self.package}.settings").SETTINGS

    @property
    def views(self) -> "Views":
        return import_module(f"{self.package}.views").VIEWS

    def run(self, settings: "Settings", job: "Job") -> None:
        import_module(f"{self.package}.run").run(settings, job)


def _named() -> dict[str, str]:
    """Ours, and the user's own from WORKBENCH_EXPERIMENTS, as `kind=package,kind=package`."""
    own = (entry.partition("=") for entry in os.environ.get("WORKBENCH_EXPERIMENTS", "").split(","))
    return PACKAGES | {kind.strip(): package.strip() for kind, _, package in own if package}


def registered() -> dict[str, Experiment]:
    """With those that installed packages offer, which replace none of the others."""
    packages = _named()
    for kind, point in entry_points("workbench.experiments").items():
        packages.setdefault(kind, point.module)
    return {kind: Experiment(kind, package) for kind, package in packages.items()}


def lookup(kind: str) -> Experiment | None:
    """Installed packages are searched only if need be, since that is slow."""
    named = _named()
    return Experiment(kind, named[kind]) if kind in named else registered().get(kind)


def experiment(kind: str) -> Experiment:
    if (found := lookup(kind)) is None:
        raise UsageError(f"unknown experiment {kind!r}: choose from {', '.join(registered())}")
    return found
