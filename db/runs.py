"""Reading runs, and changing what doesn't touch their status."""

from collections.abc import Iterable
from typing import Any

from peewee import fn

from db.models import PENDING, Control, Dependency, Run, Status
from db.store import Record, StorageError, Store

# What a user sees of a run. The rest is the queue's own bookkeeping.
_PRIVATE = {"resume", "deaths", "worker"}
SHOWN = [field for name, field in Run._meta.fields.items() if name not in _PRIVATE]
QUEUE_ORDER = (Run.priority.desc(), Run.place, Run.id)


def get(store: Store, run: int, *fields: Any) -> Record:
    found = None
    if 0 < run < 2**63:
        found = store.first(Run.select(*(fields or SHOWN)).where(Run.id == run))
    if found is None:
        raise StorageError(f"there is no run {run}")
    return found


def find(store: Store, *fields: Any, limit: int | None = None, **equal: Any) -> list[Record]:
    """The newest runs whose columns have these values, oldest first."""
    query = Run.select(*(fields or SHOWN)).order_by(Run.id.desc()).limit(limit)
    for name, value in equal.items():
        if value is not None:
            query = query.where(getattr(Run, name) == value)
    return store.all(query)[::-1]


def before(store: Store, run: int, limit: int, *fields: Any) -> list[Record]:
    """The runs just older than this id, newest first."""
    query = Run.select(*fields).where(Run.id < run).order_by(Run.id.desc())
    return store.all(query.limit(limit))


def changed_since(store: Store, revision: int, *fields: Any) -> list[Record]:
    return store.all(Run.select(*fields).where(Run.revision > revision))


def total(store: Store) -> int:
    return int(store.column(Run.select(fn.COUNT(Run.id)))[0])


def counts(store: Store) -> dict[str, int]:
    """How many runs have each of the statuses that aren't final."""
    query = Run.select(Run.status, fn.COUNT(Run.id).alias("runs")).where(Run.status.in_(PENDING))
    return {row["status"]: row["runs"] for row in store.all(query.group_by(Run.status))}


def queued(store: Store) -> list[Record]:
    """The runs that are ready, next first."""
    query = Run.select(Run.id, Run.settings, Run.inputs).where(Run.status == Status.QUEUED)
    return store.all(query.order_by(*QUEUE_ORDER))


def any_unstarted_needs_gpu(store: Store) -> bool:
    unstarted = Run.status.in_([Status.QUEUED, Status.WAITING])
    wanting = Run.inputs.cast("text").contains('"needs_gpu":true')
    return store.first(Run.select(Run.id).where(unstarted, wanting)) is not None


def needs(store: Store, run: int) -> list[int]:
    return store.column(Dependency.select(Dependency.needs).where(Dependency.run == run))


def needed_by(store: Store, run: int) -> list[int]:
    query = Dependency.select(Dependency.run).where(Dependency.needs == run)
    return store.column(query.order_by(Dependency.run))


def with_input(store: Store, digest: str) -> list[Record]:
    """The `inputs` of the runs in which this digest stands, oldest first."""
    query = Run.select(Run.inputs).where(Run.inputs.cast("text").contains(digest))
    return store.column(query.order_by(Run.id))


def control(store: Store) -> Record:
    return store.all(Control.select())[0]


def set_paused(store: Store, paused: bool) -> None:
    with store.write():
        store.change(Control.update(paused=paused))


def next_revision(store: Store) -> int:
    """Count a change. Call it within `store.write()`."""
    store.change(Control.update(revision=Control.revision + 1))
    return int(control(store)["revision"])


def update(store: Store, run: int, *conditions: Any, **values: Any) -> bool:
    """Change a run if the conditions hold, and say whether they did."""
    with store.write():
        query = Run.update(revision=next_revision(store), **values)
        return store.change(query.where(Run.id == run, *conditions)) == 1


def move(store: Store, run: int, to: str) -> None:
    """Move a run `up`, `down`, `first` or `last` among those that haven't started.

    It takes the priority of the run that it passes, so the queue's order is always what is shown.
    """
    with store.write():
        unstarted = Run.status.in_([Status.QUEUED, Status.WAITING])
        query = Run.select(Run.id, Run.priority, Run.place).where(unstarted)
        line = store.all(query.order_by(*QUEUE_ORDER))
        ids = [row["id"] for row in line]
        if run not in ids:
            raise StorageError(f"run {run} is {get(store, run)['status']}, and not in the queue")
        old, last = ids.index(run), len(ids) - 1
        new = {"up": max(old - 1, 0), "down": min(old + 1, last), "first": 0, "last": last}[to]
        update(store, run, priority=line[new]["priority"])
        ids.insert(new, ids.pop(old))
        _renumber(store, ids, {row["id"]: row["place"] for row in line})


def _renumber(store: Store, order: Iterable[int], places: dict[int, int]) -> None:
    for run, place in zip(order, sorted(places.values()), strict=True):
        if places[run] != place:
            update(store, run, place=place)
