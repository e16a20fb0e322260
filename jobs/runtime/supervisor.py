"""The worker's side of one attempt: start its process, keep its log, and settle how it ended."""

import logging
import re
import shutil
import signal
import subprocess
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import IO

from peewee import PeeweeException

from db import lifecycle, rows, runs
from db.lifecycle import Attempt
from db.models import STOPPED
from jobs.runtime import autoplot, disk
from jobs.runtime.home import Home
from jobs.runtime.processes import Standbys
from jobs.runtime.protocol import CAUSE, CHECKPOINTS, RETRY, WARNING
from jobs.runtime.secrets import redact
from jobs.runtime.slots import Grant

log = logging.getLogger("workbench.worker")

POLL = 0.2  # seconds between looks at whether the run was cancelled
DRAWING = 5  # seconds that a finished run waits for its charts
MAX_LINE = 4000
OUT_OF_MEMORY = (
    "the system ran out of memory and killed the job: free some, or use a smaller model, "
    "then resume this run"
)


def oom_kills() -> int:
    """How many processes the kernel has killed for memory since boot, in any cgroup."""
    with suppress(OSError):
        if found := re.search(r"^oom_kill (\d+)", Path("/proc/vmstat").read_text(), re.MULTILINE):
            return int(found[1])
    return 0


class Supervisor:
    def __init__(
        self, home: Home, attempt: Attempt, grant: Grant, stop: threading.Event, standbys: Standbys
    ) -> None:
        self.home, self.store, self.standbys = home, home.store, standbys
        self.attempt, self.grant, self.stop = attempt, grant, stop
        self.lines: deque[str] = deque(maxlen=5000)
        self.cause = self.last_line = ""
        settings = runs.get(self.store, attempt.run)["settings"]
        self.secret_names = [value for name, value in settings.items() if name.endswith("_env")]

    def run(self) -> None:
        kills = oom_kills()
        with self.standbys.take(self.grant) as process:
            process.begin(self.attempt, self.grant)
            reader = threading.Thread(target=self._read, args=[process.stdout], daemon=True)
            reader.start()
            try:
                code = self._watch(process)
            finally:
                process.end()
            reader.join(timeout=5)
        if code == 0:
            self._draw(DRAWING)  # first, so that whoever waits for the run finds its charts
        self._persist(lambda: self._settle(code, oom_kills() > kills))
        if code != 0:
            self._draw(0)

    def _draw(self, wait: float) -> None:
        try:
            if wait or any(runs.find(self.store, id=self.attempt.run, status=s) for s in STOPPED):
                autoplot.start(self.home, self.attempt.run, wait)
        except (OSError, PeeweeException) as error:
            log.warning("Could not draw the charts of run %d: %s", self.attempt.run, error)

    def _read(self, output: IO[str]) -> None:
        for raw in output:
            line = redact(raw.rstrip(), self.secret_names)[:MAX_LINE]
            if line.startswith(CAUSE):
                self.cause = line.removeprefix(CAUSE)
            elif line:
                self.lines.append(line)
                self.last_line = line

    def _watch(self, process: subprocess.Popen[str]) -> int | None:
        """The exit code, or None if the process has to be ended."""
        while True:
            with suppress(subprocess.TimeoutExpired):
                return process.wait(POLL)
            try:
                if self.stop.is_set() or not self.attempt.holds(self.store):
                    return None
                self._store_log()
            except PeeweeException:
                self.store.close()  # the job may outlast the trouble

    def _store_log(self) -> None:
        lines = [self.lines.popleft() for _ in range(len(self.lines))]
        if not lines:
            return
        try:
            with self.store.write():
                if runs.find(self.store, id=self.attempt.run):  # unless it was just deleted
                    for warns, group in groupby(lines, lambda line: line.startswith(WARNING)):
                        texts = (line.removeprefix(WARNING) for line in group)
                        rows.log(
                            self.store, self.attempt.run, "warning" if warns else "info", *texts
                        )
        except PeeweeException:
            self.lines.extendleft(reversed(lines))
            raise

    def _settle(self, code: int | None, memory_ran_out: bool) -> None:
        store, attempt = self.store, self.attempt
        if self.cause == disk.FULL:
            disk.release_reserve(self.home)
        self._store_log()
        if code == 0:
            if lifecycle.finish(store, attempt):
                shutil.rmtree(self.home.run_folder(attempt.run) / CHECKPOINTS, ignore_errors=True)
        elif code is None or (code < 0 and self.stop.is_set()):
            lifecycle.interrupt(store, attempt, "the worker was stopped", death=False)
        elif code == -signal.SIGKILL and memory_ran_out:
            lifecycle.fail(store, attempt, OUT_OF_MEMORY)
        elif code < 0:
            lifecycle.interrupt(store, attempt, f"it was killed by {_signal_name(-code)}")
        elif code == RETRY:
            lifecycle.interrupt(store, attempt, self.cause)
        else:
            lifecycle.fail(store, attempt, self.cause or f"exit code {code}: {self.last_line}")

    def _persist(self, write: Callable[[], None]) -> None:
        """Try until it is written. If we are stopped first, the next worker resumes the run."""
        while True:
            try:
                return write()
            except PeeweeException as error:
                log.warning("Could not record the end of run %d yet: %s", self.attempt.run, error)
                if disk.is_full(error):
                    disk.release_reserve(self.home)
                self.store.close()
                if self.stop.wait(1):
                    return None


def _signal_name(number: int) -> str:
    return signal.Signals(number).name if number in set(signal.Signals) else f"signal {number}"
