"""The process of one attempt at a run. Its output is the run's log; the worker sets the status."""

import faulthandler
import logging
import os
import signal
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path

from peewee import InterfaceError, InternalError, OperationalError

from db.lifecycle import Attempt
from jobs.errors import WorkbenchError
from jobs.experiments import experiment
from jobs.plugins import located
from jobs.runtime import disk
from jobs.runtime.home import Home
from jobs.runtime.protocol import CAUSE, RETRY, WARNING
from jobs.runtime.running import RunningJob


def execute(home: Home, attempt: Attempt, device: str) -> None:
    with RunningJob(home, attempt, device) as job:
        chosen = experiment(job.run["kind"])
        chosen.run(chosen.settings.parse(job.run["settings"]), job)


def _die_with_worker() -> None:
    """No orphan keeps a GPU: stdin closes when the worker dies, however it dies."""
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


class _Lines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return (WARNING if record.levelno >= logging.WARNING else "") + super().format(record)


def main(run: int, number: int, device: str) -> int:
    threading.Thread(target=_die_with_worker, daemon=True).start()
    faulthandler.enable()
    with suppress(OSError):  # when memory runs out, the kernel should take us and not the worker
        Path("/proc/self/oom_score_adj").write_text("800")
    handler = logging.StreamHandler()
    handler.setFormatter(_Lines())
    logging.basicConfig(handlers=[handler])
    logging.getLogger("jobs").setLevel(logging.INFO)
    logging.getLogger("huggingface_hub").propagate = False  # it prints each line itself
    try:
        execute(Home(), Attempt(run, number), device)
    except (Exception, SystemExit) as error:  # a plug-in's exit(0) has not finished the run
        if not isinstance(error, WorkbenchError):
            traceback.print_exc()
        full = disk.is_full(error)
        print(f"\n{CAUSE}{disk.FULL if full else located(error)}", file=sys.stderr)
        # Postgres calls it an internal error when it ends a session that stalled in a transaction.
        lost = isinstance(error, OperationalError | InterfaceError | InternalError)
        return RETRY if lost and not full else 1
    return 0
