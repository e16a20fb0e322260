"""A copy of a live database at one moment, as a SQLite file."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from db import rows
from db.models import RESULTS, Control, Dependency, Draw, Event, Label, Row, Run, Worker
from db.store import Store


@contextmanager
def snapshot(store: Store, file: Path) -> Iterator[None]:
    """Copy the database to `file`. Nobody writes until the block has pinned the files it names."""
    with store.write():
        if store.shared:
            _copy_rows(store, file)
        else:
            # SQLite won't back up from a connection that is in a write transaction.
            with (
                closing(Store(Path(store.database.database))) as reader,
                closing(Store(file)) as copy,
            ):
                reader.database.connection().backup(copy.database.connection())
        yield
    with closing(Store(file)) as copy:
        copy.change(Worker.delete())
        # Looking at a backup must not set its unfinished runs going.
        copy.change(Control.update(paused=True))


def _copy_rows(store: Store, file: Path) -> None:
    tables: list[type[Row]] = [*RESULTS, Event, Draw]
    with closing(Store(file)) as copy, copy.write():
        copy.change(Control.delete())
        for whole in (Control, Run, Dependency, Label):
            copy.insert(whole, store.all(whole.select()))
        for run in store.column(Run.select(Run.id)):
            for table in tables:
                for page in rows.whole(store, table, run):
                    copy.insert(table, page)
