"""Starting, finding and stopping workers from outside."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from db import runs, workers
from db.store import Record
from jobs.errors import WorkbenchError
from jobs.runtime.home import Home, host_name
from jobs.runtime.locks import is_locked, try_lock


def lease() -> float:
    """Seconds without a heartbeat after which a worker on another host counts as dead."""
    return float(os.environ.get("WORKBENCH_LEASE") or 60)


def autostart() -> bool:
    return os.environ.get("WORKBENCH_AUTOSTART") != "0"


def python(module: str, *arguments: object) -> list[str]:
    """-P keeps a user's own db.py or jobs/ from standing in for ours."""
    return [sys.executable, "-P", "-m", module, *map(str, arguments)]


def worker_lock(home: Home, worker: str) -> Path:
    return home.local / f"worker-{worker}.lock"


def stop_marker(home: Home) -> Path:
    return home.local / "stopped"


def log_file(home: Home) -> Path:
    return home.local / "worker.log"


def living(home: Home) -> list[Record]:
    """On this host a worker's lock tells at once. Elsewhere, only its heartbeat does."""
    host, oldest = host_name(), home.store.now() - lease()
    return [
        worker
        for worker in workers.listed(home.store)
        if (
            is_locked(worker_lock(home, worker["id"]))
            if worker["host"] == host
            else worker["heartbeat"] > oldest
        )
    ]


def revive(home: Home, *, asked: bool = False) -> None:
    """Bring a worker back if there is work and none for it.

    After `worker stop`, only a command that has `asked` for work to be done does so.
    """
    if not autostart():
        return
    if asked:
        stop_marker(home).unlink(missing_ok=True)
    elif stop_marker(home).exists():
        return
    pending = runs.counts(home.store)
    if not pending or living(home):
        return
    if "running" in pending or not runs.control(home.store)["paused"]:
        _spawn(home)


def announce(home: Home, count: int = 1) -> None:
    """Runs have become ready."""
    from jobs.runtime.broker import wake_workers  # Huey is slow to import, and `list` needs none

    wake_workers(home, count)
    revive(home, asked=True)


def start(home: Home, *options: str) -> bool:
    """Start a detached worker that stays until it is stopped. False if one is here already."""
    stop_marker(home).unlink(missing_ok=True)
    if _here(home):
        return False
    _spawn(home, "--stay", *options)
    _until(lambda: bool(_here(home)) or not is_locked(_detached_lock(home)))
    if not _here(home):
        raise WorkbenchError(f"the worker did not start: see {log_file(home)}")
    return True


def stop(home: Home) -> None:
    """Stop this host's workers. Their runs go back to the queue."""
    stop_marker(home).touch()
    for worker in _here(home):
        with suppress(ProcessLookupError):
            os.kill(worker["pid"], signal.SIGTERM)
    if not _until(lambda: not (_here(home) or is_locked(_detached_lock(home)))):
        raise WorkbenchError(f"the worker has not stopped: see {log_file(home)}")


def _here(home: Home) -> list[Record]:
    return [worker for worker in living(home) if worker["host"] == host_name()]


def _detached_lock(home: Home) -> Path:
    return home.local / "detached.lock"


def _spawn(home: Home, *options: str) -> None:
    # The worker inherits this lock, so that commands which race here start only one.
    if (lock := try_lock(_detached_lock(home))) is None:
        return
    with lock, log_file(home).open("ab") as log:
        process = subprocess.Popen(
            python("jobs.runtime.detached", lock.fileno(), *options),
            cwd=home.root,
            env=home.environment(),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[lock.fileno()],
            start_new_session=True,
        )
    threading.Thread(target=process.wait, daemon=True).start()  # leaves no zombie under a TUI


def _until(condition: Callable[[], bool], seconds: float = 30) -> bool:
    deadline = time.monotonic() + seconds
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return met
