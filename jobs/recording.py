"""What a method may record while it runs. An experiment's `Job` adds the run's inputs."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol


class Recording(Protocol):
    """An attempt starts from `state`, and all that was recorded after that state is gone.

    So an experiment resumes exactly if what it records next follows from its state alone.
    """

    state: Any  # what was last given to `save`, or None at the start
    device: str  # cpu, cuda, or split over several GPUs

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
        """Keep a checkpoint, which `write` saves into a folder, as run:ID/NAME."""

    def summarise(self, **values: Any) -> None: ...

    def provenance(self, **values: Any) -> None: ...

    def progress(self, fraction: float, phase: str = "") -> None: ...

    def save(self, state: Any, checkpoint: Callable[[Path], object] | None = None) -> None:
        """Make a resume point. `state` is JSON; `checkpoint` writes what is too large for that."""

    def checkpoint(self) -> Path | None:
        """The file that was last written for `save`."""
