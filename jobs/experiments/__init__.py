"""The registry. An experiment is a package with `settings`, `views` and `run` modules."""

import os
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from jobs.errors import UsageError

if TYPE_CHECKING:
    from jobs.experiments.job import Job
    from jobs.experiments.settings import Settings
    from plots.charts import Views

PACKAGES = {
    "gcg": "jobs.experiments.gcg",
    "smoothllm": "jobs.experiments.smoothllm",
    "dpgan": "jobs.experiments.dpgan",
    "critic": "jobs.experiments.critic",
    "gpt-bert": "jobs.experiments.gpt_bert",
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


def registered() -> dict[str, Experiment]:
    """Ours, and the user's own from WORKBENCH_EXPERIMENTS, as `kind=package,kind=package`."""
    own = (entry.partition("=") for entry in os.environ.get("WORKBENCH_EXPERIMENTS", "").split(","))
    packages = PACKAGES | {kind.strip(): package.strip() for kind, _, package in own if package}
    return {kind: Experiment(kind, package) for kind, package in packages.items()}


def experiment(kind: str) -> Experiment:
    known = registered()
    if kind not in known:
        raise UsageError(f"unknown experiment {kind!r}: choose from {', '.join(known)}")
    return known[kind]
