"""All that a running experiment sees of the workbench."""

from collections.abc import Iterator
from datetime import date
from typing import Any, Protocol

from jobs.data.conversation import Prompt
from jobs.data.hub import ModelSource
from jobs.plugins import Registry
from jobs.recording import Recording


class Job(Recording, Protocol):
    """The run's inputs, beside the methods of `Recording`: `metric`, `sample`, `save` and so on."""

    today: date  # when the run was queued

    def prompts(self, setting: str) -> list[Prompt]:
        """The prompts that a setting names: a file as it was when queued, or a run's results."""

    def corpus(self, source: str) -> list[str]:
        """The lines of one of `Settings.corpora`, as they were when the run was queued."""

    def template(self, setting: str) -> str | None:
        """The text of the template that a setting names, as it was when queued."""

    def model(self, name: str, classifier: bool = False) -> ModelSource:
        """One of `Settings.models`. As a classifier, `run:ID` is that run's detector."""

    def method[Method](self, registry: Registry[Method], name: str, *arguments: Any) -> Method:
        """A judge, perturbation or defence that a setting names, as it was when queued."""

    def samples(self, role: str | None = None, of: str | None = None) -> Iterator[dict[str, Any]]:
        """The samples so far: this run's, or those of the run that a `run:ID` names."""
