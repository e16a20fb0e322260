"""Reading a workspace a screenful at a time, as the TUI does through `Workspace.browser`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from peewee import PeeweeException

from db import rows, runs
from db.models import PENDING, STOPPED, Event, Run, Sample, TokenTable
from db.rows import PAGE
from db.store import Record, StorageError
from jobs.errors import WorkbenchError, cause
from jobs.runtime import devices, launcher
from jobs.runtime.devices import Gpu
from jobs.runtime.home import Home
from jobs.runtime.secrets import redact

if TYPE_CHECKING:
    from workbench.completion import Named, Option

__all__ = ["PAGE", "PENDING", "STOPPED", "Browser", "Gpu", "Record", "StoredSample"]

LISTED = [field for field in runs.SHOWN if field.name not in ("inputs", "provenance")]
StoredSample = tuple[Any, ...]  # its number, the columns asked for, and its fields as JSON


class Browser:
    """Every call is one small query, or a few. Make them within `guarded`."""

    def __init__(self, home: Home) -> None:
        self.home, self.store = home, home.store

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """A fault of the database becomes a WorkbenchError, and the next query connects again."""
        try:
            yield
        except PeeweeException as error:
            self.store.close()
            raise WorkbenchError(redact(cause(error))) from error
        except StorageError as error:
            raise WorkbenchError(str(error)) from None

    def control(self) -> Record:
        """`paused`, and the `revision` that rises with each change of a run."""
        return runs.control(self.store)

    def find_runs(self, limit: int | None = None, **equal: Any) -> list[Record]:
        return runs.find(self.store, *LISTED, limit=limit, **equal)

    def runs_before(self, run: int, limit: int) -> list[Record]:
        return runs.before(self.store, run, limit, *LISTED)

    def runs_changed(self, revision: int) -> list[Record]:
        return runs.changed_since(self.store, revision, *LISTED)

    def ids_unless(self, count: int) -> set[int] | None:
        """Every run's id, unless there are just so many."""
        if runs.total(self.store) == count:
            return None
        return {run["id"] for run in runs.find(self.store, Run.id)}

    def needs(self, run: int) -> list[int]:
        return runs.needs(self.store, run)

    def roles(self, run: int) -> list[str]:
        return rows.roles(self.store, run)

    def sample(self, run: int, number: int | None) -> Record | None:
        return rows.one(self.store, Sample, run, number)

    def samples(self, run: int, numbers: Sequence[int]) -> list[Record]:
        return rows.numbered(self.store, Sample, run, numbers)

    def latest_sample(self, run: int, role: str | None) -> Record | None:
        return next(iter(rows.page(self.store, Sample, run, limit=1, newest=True, role=role)), None)

    def stored_samples(
        self, run: int, role: str, columns: Sequence[str], after: int
    ) -> list[StoredSample]:
        """The next page, not yet decoded. Without columns, it has only the numbers."""
        names = (*columns, "fields") if columns else ()
        return rows.stored(self.store, Sample, run, names, after, role=role)

    def likely_first(
        self,
        run: int,
        role: str,
        columns: Sequence[str],
        words: Sequence[str],
        by: str,
        rising: bool,
    ) -> list[StoredSample]:
        """Those that probably head a search or a sort, as `stored_samples` gives them."""
        among = Sample.number.in_(rows.likely_first(self.store, run, role, words, by, rising, 200))
        return rows.stored(self.store, Sample, run, (*columns, "fields"), -1, among)

    @staticmethod
    def fields_of(sample: StoredSample) -> Record:
        return Sample.fields.python_value(sample[-1])

    def related(self, sample: Record) -> tuple[Record | None, Record, list[Record]]:
        from workbench.related_samples import related

        return related(self.store, sample)

    def variants(self, sample: Record) -> dict[str, str]:
        from workbench.related_samples import variants

        return variants(self.store, sample)

    def label_choices(self, run: int) -> list[str]:
        from workbench.review import Review

        return list(Review(self.store, runs.get(self.store, run)).choices())

    def measurements(self, run: int, after: int) -> list[Record]:
        return rows.measurements(self.store, run, after)

    def log_tail(self, run: int, after: int, limit: int) -> list[Record]:
        return rows.page(self.store, Event, run, after=after, limit=limit, newest=True)

    def token_tables(self, run: int, after: int) -> list[tuple[int, int, str, str]]:
        """The next page of them: each one's number, step, name and key."""
        found = rows.stored(self.store, TokenTable, run, ("step", "name", "key"), after)
        return [(*head, TokenTable.key.python_value(key)) for *head, key in found]

    def token_table(self, run: int, number: int) -> Record | None:
        return rows.one(self.store, TokenTable, run, number)

    def options(self, named: "Named", typed: str) -> "list[Option]":
        from workbench.completion import options

        return options(self.store, named, typed)

    def preview(self, named: "Named", source: str) -> list[str]:
        from workbench.completion import preview

        return preview(self.store, named, source)

    def models_of(self, run: Record) -> Record:
        from workbench.completion import models_of

        return models_of(self.store, run)

    def revive_worker(self) -> None:
        launcher.revive(self.home)

    def gpus(self) -> list[Gpu]:
        return devices.gpus()

    def disk_usage(self) -> int:
        from jobs.runtime.storage import workspace_size

        return workspace_size(self.home)
