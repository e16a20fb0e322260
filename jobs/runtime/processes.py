"""The worker's handle on attempts' processes, and on those that stand by for the next."""

import os
import signal
import socket
import subprocess
import threading
from collections.abc import Collection
from contextlib import suppress

from db.lifecycle import Attempt
from jobs.runtime import launcher
from jobs.runtime.home import Home
from jobs.runtime.slots import Grant
from jobs.runtime.standby import PRELOAD

QUIET = {"HF_HUB_DISABLE_PROGRESS_BARS": "1", "TQDM_DISABLE": "1", "PYTHONUNBUFFERED": "1"}

Environment = frozenset[tuple[str, str]]  # a grant's, which libraries read as they are imported


class JobProcess(subprocess.Popen[str]):
    """Its stdin is a socket. It ends itself when that closes, as it does if the worker dies."""

    def __init__(self, home: Home, environment: Environment, preload: bool) -> None:
        self.socket, theirs = socket.socketpair()
        with theirs:
            super().__init__(
                launcher.python("jobs.runtime.standby", *[PRELOAD] * preload),
                cwd=home.root,
                env=home.environment() | QUIET | dict(environment),
                stdin=theirs.fileno(),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                text=True,
                errors="replace",
            )

    def begin(self, attempt: Attempt, grant: Grant) -> None:
        message = f"{attempt.run} {attempt.number} {grant.device}".encode()
        with suppress(ConnectionError):  # it has died, which its exit code tells
            socket.send_fds(
                self.socket, [message], [lock.fileno() for lock in grant.locks.values()]
            )

    def end(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)  # and whatever it started
        self.socket.close()


class Standbys:
    """At most one for each grant. None touches a GPU before it has an attempt."""

    def __init__(self, home: Home) -> None:
        self.home, self._lock = home, threading.Lock()
        self._waiting: dict[Environment, JobProcess] = {}

    def take(self, grant: Grant) -> JobProcess:
        environment = frozenset(grant.environment.items())
        with self._lock:
            process = self._waiting.pop(environment, None)
        if process and process.poll() is None:
            return process
        _dismiss(process)
        return JobProcess(self.home, environment, preload=False)

    def prepare(self, grants: Collection[Grant]) -> None:
        with self._lock:
            for environment in {frozenset(grant.environment.items()) for grant in grants}:
                if environment not in self._waiting:
                    self._waiting[environment] = JobProcess(self.home, environment, preload=True)

    def clear(self) -> None:
        with self._lock:
            while self._waiting:
                _dismiss(self._waiting.popitem()[1])


def _dismiss(process: JobProcess | None) -> None:
    if process:
        with process:
            process.end()
