"""All that a running experiment sees of the workbench."""

from collections.abc import Callable, Iterator
from datetime import date
from pathlib import Path
from typing import Any, Protocol

from jobs.data.conversation import Prompt
from jobs.data.hub import ModelSource


class Job(Protocol):
    """An attempt starts from `state`, and all that was recorded after that state is gone.

    So an experiment resumes exactly if what it records next follows from its state alone.
    """

    state: Any  # what was last given to `save`, or None at the start
    device: str  # cpu, cuda, or split over several GPUs
    today: date  # when the run was queued

    def prompts(self, setting: str) -> list[Prompt]:
        """The prompts that a setting names: a file as it was when queued, or a run's results."""

    def corpus(self, source: str) -> list[str]:
        """The lines of one of `Settings.corpora`, as they were when the run was queued."""

    def model(self, name: str, classifier: bool = False) -> ModelSource:
        """One of `Settings.models`. As a classifier, `run:ID` is that run's detector."""

    def samples(self, role: str | None = None, of: str | None = None) -> Iterator[dict[str, Any]]:
        """The samples so far: this run's, or those of the run that a `run:ID` names."""

    def metric(self, name: str, step: int, value: float, n: int | None = None, **dims: Any) -> None:
        """A measurement. A rate gives `n`, the number of cases, and is drawn with its interval."""

    def sample(
        self,
        role: str,
        step: int,
        key: str,
        prompt: str,
        text: str,
        parent: int | None = None,
        **fields: Any,
    ) -> int:
        """Record a sample, and return its number."""

    def tokens(
        self,
        name: str,
        step: int,
        key: str,
        positions: list[dict[str, Any]],
        sample: int | None = None,
    ) -> None: ...

    def keep(self, name: str, step: int, write: Callable[[Path], object]) -> None:
        """Keep a model, which `write` saves into a folder, as run:ID/NAME."""

    def summarise(self, **values: Any) -> None: ...

    def provenance(self, **values: Any) -> None: ...

    def progress(self, fraction: float, phase: str = "") -> None: ...

    def save(self, state: Any, checkpoint: Callable[[Path], object] | None = None) -> None:
        """Make a resume point. `state` is JSON; `checkpoint` writes what is too large for that."""

    def checkpoint(self) -> Path | None:
        """The file that was last written for `save`."""
