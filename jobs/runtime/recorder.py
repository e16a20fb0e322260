"""Recording an attempt's rows, progress and resume points without holding the experiment up."""

import json
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from db import rows, runs
from db.lifecycle import Attempt
from db.models import RESULTS, Artifact, Metric, Row, Run, Sample, TokenTable
from db.store import Record
from jobs.errors import WorkbenchError
from jobs.files import atomic_write
from jobs.runtime.artifacts import write_model
from jobs.runtime.home import Home
from jobs.runtime.protocol import CHECKPOINTS

INTERVAL = 0.5  # seconds between commits
MAX_BUFFERED = 20_000  # rows, past which the experiment waits for the database
TAKEN_OVER = "this attempt no longer holds the run"


def _frozen(value: Any) -> Any:
    """A copy that later changes can't reach, exactly as it will be read back."""
    return json.loads(json.dumps(value))


class Recorder:
    """A thread commits what has gathered. Rows and their resume point go in one transaction."""

    def __init__(self, home: Home, attempt: Attempt) -> None:
        self.home, self.store, self.attempt = home, home.store, attempt
        self.run = runs.get(self.store, attempt.run, Run)
        self._point: Record = self.run["resume"] or {"state": None, "checkpoint": None}
        self.state = _frozen(self._point["state"])
        self._summary, self._provenance = dict(self.run["summary"]), dict(self.run["provenance"])
        self._counts = {table: rows.count(self.store, table, attempt.run) for table in RESULTS}
        self._checkpoints = home.run_folder(attempt.run) / CHECKPOINTS
        self._written = 0
        self._first_progress: tuple[float, float] | None = None
        self._rows: list[tuple[type[Row], Record]] = []
        self._changes: Record = {}
        self._gathering, self._committing = threading.Lock(), threading.Lock()
        self._closed = threading.Event()
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._commit_often, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._closed.set()
        self._thread.join()
        try:
            self.flush()  # a run that fails keeps its rows
        except Exception:
            if failure is None:
                raise

    def metric(self, name: str, step: int, value: float, n: int | None = None, **dims: Any) -> None:
        self._add(Metric, step=step, name=name, value=float(value), n=n, dims=_frozen(dims))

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
        own = {"role": role, "step": step, "key": key, "prompt": prompt, "text": text}
        return self._add(Sample, **own, parent=parent, fields=_frozen(fields))

    def tokens(
        self,
        name: str,
        step: int,
        key: str,
        positions: list[dict[str, Any]],
        sample: int | None = None,
    ) -> None:
        self._add(
            TokenTable, step=step, name=name, key=key, sample=sample, positions=_frozen(positions)
        )

    def keep(self, name: str, step: int, write: Callable[[Path], object]) -> None:
        if not self.attempt.holds(self.store):
            raise WorkbenchError(TAKEN_OVER)
        folder = self.home.run_folder(self.attempt.run)
        self._add(Artifact, step=step, **write_model(folder, name, write))

    def summarise(self, **values: Any) -> None:
        self._summary = self._summary | _frozen(values)
        self._change(summary=self._summary)

    def provenance(self, **values: Any) -> None:
        self._provenance = self._provenance | _frozen(values)
        self._change(provenance=self._provenance)

    def progress(self, fraction: float, phase: str = "") -> None:
        now = time.time()
        then, began = self._first_progress = self._first_progress or (now, fraction)
        left = (now - then) * (1 - fraction) / (fraction - began) if fraction > began else None
        self._change(
            progress=fraction, phase=phase, expected_end=None if left is None else now + left
        )

    def save(self, state: Any, checkpoint: Callable[[Path], object] | None = None) -> None:
        name = self._point["checkpoint"]
        if checkpoint:
            # Named by attempt, so that one which was taken for dead overwrites nothing.
            self._written += 1
            name = f"{self.attempt.number}-{self._written}"
            atomic_write(self._checkpoints / name, checkpoint)
        counts = {table._meta.table_name: count for table, count in self._counts.items()}
        self._point = {"state": _frozen(state), "checkpoint": name}
        self._change(resume={**self._point, "summary": self._summary, "rows": counts}, deaths=0)
        if checkpoint:
            self.flush()
            for old in self._checkpoints.iterdir():
                if (
                    old.name != name
                    and int(old.name.lstrip(".").split("-")[0]) <= self.attempt.number
                ):
                    old.unlink(missing_ok=True)

    def checkpoint(self) -> Path | None:
        name = self._point["checkpoint"]
        return self._checkpoints / name if name else None

    def flush(self) -> None:
        with self._committing:
            if self._error:
                raise self._error  # rows were lost, so no later resume point may be stored
            with self._gathering:
                gathered, changes = self._rows, self._changes
                self._rows, self._changes = [], {}
            try:
                if gathered or changes:
                    self._commit(gathered, changes)
            except Exception as error:
                self._error = error
                raise

    def _commit(self, gathered: list[tuple[type[Row], Record]], changes: Record) -> None:
        with self.store.write():
            if not self.attempt.update(self.store, **changes):
                raise WorkbenchError(TAKEN_OVER)
            for table in RESULTS:
                self.store.insert(table, [row for own, row in gathered if own is table])

    def _commit_often(self) -> None:
        try:
            while not self._closed.wait(INTERVAL):
                self.flush()
        except Exception:
            return  # the experiment's next call raises it
        finally:
            self.store.close()

    def _add(self, table: type[Row], **row: Any) -> int:
        if self._error or len(self._rows) > MAX_BUFFERED:
            self.flush()
        number = self._counts[table]
        self._counts[table] += 1
        with self._gathering:
            self._rows.append((table, {"run": self.attempt.run, "number": number, **row}))
        return number

    def _change(self, **changes: Any) -> None:
        if self._error:
            raise self._error
        with self._gathering:
            self._changes |= changes
