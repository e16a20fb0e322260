"""Every change of a run's status. Each is one transaction, conditional on the status before.

waiting -> queued -> running -> done
             ^          |-----> failed ---.
             |          '-----> cancelled -+-> (resume) waiting or queued
             '--- interrupted --'
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from db import rows, runs
from db.models import PENDING, RESULTS, STOPPED, Control, Dependency, Run, Status
from db.store import Record, StorageError, Store

MAX_DEATHS = 5  # without a new resume point in between


@dataclass(frozen=True)
class Attempt:
    """One process's claim on a run. It is void once the run is cancelled or claimed again."""

    run: int
    number: int

    def update(self, store: Store, **values: Any) -> bool:
        current = Run.status == Status.RUNNING, Run.attempt == self.number
        return runs.update(store, self.run, *current, **values)

    def holds(self, store: Store) -> bool:
        query = Run.select(Run.id).where(
            Run.id == self.run, Run.status == Status.RUNNING, Run.attempt == self.number
        )
        return store.first(query) is not None


def next_id(store: Store) -> int:
    """The id that `add` will give next. It stays true within one `store.write()`."""
    return int(runs.control(store)["last_run"]) + 1


def add(store: Store, needs: Sequence[int] = (), **columns: Any) -> int:
    with store.write():
        for other in needs:
            status = runs.get(store, other, Run.status)["status"]
            if status in STOPPED:
                raise StorageError(f"run {other} is {status}: resume it first")
        run = next_id(store)
        store.change(Control.update(last_run=run))
        own = {"id": run, "place": run, "revision": runs.next_revision(store)}
        store.insert(Run, [{**columns, **own, "status": Status.WAITING, "created": store.now()}])
        store.insert(Dependency, [{"run": run, "needs": other} for other in set(needs)])
        _release(store, run)
    return run


def add_done(store: Store, needs: Sequence[int], **columns: Any) -> int:
    """A run that was carried out elsewhere."""
    with store.write():
        run = add(store, needs, **{k: v for k, v in columns.items() if k != "created"})
        runs.update(store, run, status=Status.DONE, progress=1.0, created=columns["created"])
    return run


def claim(store: Store, run: int, worker: str, device: str) -> Attempt | None:
    """Start the next attempt, and drop what the last one recorded after its resume point."""
    with store.write():
        if runs.control(store)["paused"]:
            return None
        values = {"status": Status.RUNNING, "worker": worker, "device": device}
        if not runs.update(store, run, Run.status == Status.QUEUED, **values):
            return None
        row = runs.get(store, run, Run.attempt, Run.resume, Run.started)
        point: Record = row["resume"] or {"summary": {}, "rows": {}}
        for table in RESULTS:
            kept = point["rows"].get(table._meta.table_name, 0)
            store.change(table.delete().where(table.run == run, table.number >= kept))
        attempt = Attempt(run, row["attempt"] + 1)
        started = row["started"] or store.now()
        runs.update(store, run, attempt=attempt.number, started=started, summary=point["summary"])
        rows.log(store, run, "info", f"Attempt {attempt.number} started on {device}")
        return attempt


def finish(store: Store, attempt: Attempt) -> bool:
    """False if the run was cancelled or taken over just before."""
    with store.write():
        ended = _ended(store, Status.DONE)
        if not attempt.update(store, **ended, progress=1.0, phase="", resume=None):
            return False
        rows.log(store, attempt.run, "info", "Done")
        for other in runs.needed_by(store, attempt.run):
            _release(store, other)
        return True


def fail(store: Store, attempt: Attempt, cause: str) -> None:
    with store.write():
        if attempt.update(store, **_ended(store, Status.FAILED), error=cause):
            rows.log(store, attempt.run, "error", cause)
            _block_dependants(store, attempt.run)


def interrupt(store: Store, attempt: Attempt, cause: str, *, death: bool = True) -> None:
    """Put a run back in the queue, unless it keeps dying. A worker that is stopped is no death."""
    with store.write():
        if not attempt.holds(store):
            return
        deaths = runs.get(store, attempt.run, Run.deaths)["deaths"] + death
        if deaths >= MAX_DEATHS:
            fail(store, attempt, f"died {deaths} times without progress; the last time, {cause}")
            return
        attempt.update(store, status=Status.QUEUED, deaths=deaths, expected_end=None)
        rows.log(store, attempt.run, "warning", f"Interrupted: {cause}. It will resume")


def cancel(store: Store, run: int) -> None:
    with store.write():
        status = runs.get(store, run, Run.status)["status"]
        if status not in PENDING:
            raise StorageError(f"run {run} has ended already: it is {status}")
        runs.update(store, run, **_ended(store, Status.CANCELLED))
        rows.log(store, run, "warning", "Cancelled")
        _block_dependants(store, run)


def resume(store: Store, run: int) -> None:
    """Queue a failed or cancelled run again, with the runs that failed only for want of it."""
    with store.write():
        status = runs.get(store, run, Run.status)["status"]
        if status not in STOPPED:
            raise StorageError(f"run {run} is {status}: only a failed or cancelled run resumes")
        if blocker := _blocker(store, run):
            raise StorageError(f"run {run} needs run {blocker}: resume that one first")
        runs.update(store, run, status=Status.WAITING, error=None, deaths=0, finished=None)
        rows.log(store, run, "info", "Resumed")
        _release(store, run)
        for other in runs.needed_by(store, run):
            row = runs.get(store, other, Run.status, Run.attempt)
            # A run that failed without an attempt can only have been blocked.
            if (row["status"], row["attempt"]) == (Status.FAILED, 0) and not _blocker(store, other):
                resume(store, other)


def delete(store: Store, run: int) -> Record:
    """Remove a run with its rows, and return what it was."""
    with store.write():
        row = runs.get(store, run)
        if row["status"] == Status.RUNNING:
            raise StorageError(f"run {run} is running: cancel it first")
        for other in runs.needed_by(store, run):
            if runs.get(store, other, Run.status)["status"] != Status.DONE:
                raise StorageError(f"run {other} still needs run {run}: finish or delete it first")
        store.change(Run.delete().where(Run.id == run))
        runs.next_revision(store)
        return row


def _ended(store: Store, status: Status) -> Record:
    return {"status": status, "finished": store.now(), "expected_end": None}


def _needed(store: Store, run: int) -> dict[int, str]:
    return {other: runs.get(store, other, Run.status)["status"] for other in runs.needs(store, run)}


def _blocker(store: Store, run: int) -> int | None:
    return next((other for other, status in _needed(store, run).items() if status in STOPPED), None)


def _release(store: Store, run: int) -> None:
    if all(status == Status.DONE for status in _needed(store, run).values()):
        runs.update(store, run, Run.status == Status.WAITING, status=Status.QUEUED)


def _block_dependants(store: Store, run: int) -> None:
    cause = f"needs run {run}, which did not finish; resuming that resumes this"
    for other in runs.needed_by(store, run):
        ended = _ended(store, Status.FAILED)
        if runs.update(store, other, Run.status == Status.WAITING, **ended, error=cause):
            rows.log(store, other, "error", cause)
            _block_dependants(store, other)
