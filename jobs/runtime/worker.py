"""The worker: Huey threads that take runs, and a main thread that keeps house."""

import logging
import math
import os
import signal
import threading
import time
import uuid
from dataclasses import dataclass

from db import lifecycle, runs, workers
from db.lifecycle import Attempt
from db.models import Run, Status
from jobs.runtime import disk, launcher
from jobs.runtime.broker import Broker
from jobs.runtime.devices import Wish
from jobs.runtime.home import Home, host_name
from jobs.runtime.locks import try_lock
from jobs.runtime.processes import Standbys
from jobs.runtime.secrets import redact
from jobs.runtime.slots import Grant, Slots
from jobs.runtime.supervisor import Supervisor

log = logging.getLogger("workbench.worker")

TICK = 0.5  # seconds


@dataclass(frozen=True)
class Options:
    cpu_slots: int = 1
    busy_share: float = 0.1  # of a card's memory: if others hold more, runs wait
    idle_seconds: float | None = None  # leave after this long with nothing to do
    detached: bool = False


class RedactingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record))


class Seldom(logging.Filter):
    """While the database is down, each Huey thread would log a traceback four times a second."""

    last = -math.inf

    def filter(self, record: logging.LogRecord) -> bool:
        if record.msg != "Error reading from queue":
            return True
        if due := record.created - self.last > 60:
            self.last = record.created
        return due


class Worker:
    def __init__(self, home: Home, options: Options) -> None:
        self.home, self.store, self.options = home, home.store, options
        self.id = uuid.uuid4().hex
        self.slots = Slots(home, options.cpu_slots, options.busy_share)
        self.broker = Broker(home, self._take_runs)
        self.stopping = threading.Event()
        self.claiming = threading.Lock()  # also guards `active`
        self.active: dict[Attempt, Grant] = {}
        self.standbys = Standbys(home)
        self.note, self.idled = "", False
        self._last_beat = (0.0, "")
        self._idle_since: float | None = None

    def run(self) -> None:
        """Work until told to stop, or until idle for long enough. Call from the main thread."""
        os.umask(0o077)
        handler = logging.StreamHandler()
        handler.setFormatter(RedactingFormatter("%(asctime)s %(message)s"))
        handler.addFilter(Seldom())
        logging.basicConfig(handlers=[handler], force=True)
        log.setLevel(logging.INFO)
        lock = try_lock(launcher.worker_lock(self.home, self.id))
        assert lock
        consumer = self.broker.huey.create_consumer(
            workers=len(self.slots.names),
            periodic=False,
            scheduler_interval=60,
            max_delay=0.25,
            worker_type="thread",
        )
        self._beat(force=True)
        consumer.start()
        # In place of Huey's handlers, which would drop a task or re-execute this process.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: self.stopping.set())
        signal.signal(signal.SIGHUP, lambda *_: None)
        log.info("Worker %d on %s has %s", os.getpid(), host_name(), ", ".join(self.slots.names))
        try:
            while self._keep_house() and not self.stopping.is_set():
                time.sleep(TICK)
        finally:
            self.stopping.set()
            consumer.stop(graceful=True)
            self.standbys.clear()
            launcher.worker_lock(self.home, self.id).unlink(missing_ok=True)
            lock.close()
        if self.home.files.exists():
            workers.remove(self.store, self.id)
        log.info("Worker %d has stopped", os.getpid())

    def _take_runs(self) -> None:
        """Huey's task."""
        try:
            while claimed := self._claim():
                attempt, grant = claimed
                log.info("Run %d, attempt %d, on %s", attempt.run, attempt.number, grant.name)
                try:
                    Supervisor(self.home, attempt, grant, self.stopping, self.standbys).run()
                finally:
                    grant.release()
                    with self.claiming:
                        del self.active[attempt]
        finally:
            self.store.close()

    def _claim(self) -> tuple[Attempt, Grant] | None:
        with self.claiming:
            while not self.stopping.is_set() and not runs.control(self.store)["paused"]:
                if not disk.hold_reserve(self.home):
                    # Otherwise every run in the queue would start, and fail, in turn.
                    self.note = "the disk is full: runs wait for space"
                    return None
                placed = self.slots.place(runs.queued(self.store))
                self.note = self.slots.note
                if placed is None:
                    return None
                run, grant = placed
                attempt = None
                try:
                    where = f"{host_name()} {grant.name}"
                    attempt = lifecycle.claim(self.store, run, self.id, where)
                finally:
                    if attempt is None:
                        grant.release()
                if attempt:
                    self.active[attempt] = grant
                    return attempt, grant
            return None

    def _keep_house(self) -> bool:
        """One round of chores. False when it is time to leave."""
        if not self.home.files.exists():
            return False
        if self.options.detached and launcher.stop_marker(self.home).exists():
            return False
        try:
            self._beat()
            self._recover()
            pending = runs.counts(self.store)
            ready = "queued" in pending and not runs.control(self.store)["paused"]
            if not ready:
                self.note = ""
            elif len(self.active) < len(self.slots.names) and not self.broker.huey.pending_count():
                self.broker.wake()
            self._stand_by()
            self.idled = self._has_idled(ready, pending)
            return not self.idled
        except Exception as error:
            # The database may be restarting, or its disk full. Neither lasts.
            log.warning("Housekeeping failed, and will be tried again: %s", error)
            if disk.is_full(error):
                disk.release_reserve(self.home)
            self.store.close()
            self.stopping.wait(2)
            return True

    def _stand_by(self) -> None:
        """While a run that needs a model is yet to start, each busy slot has a process ready.

        That is started once the slot's own run is under way, so as not to slow its first step.
        """
        with self.claiming:
            if runs.any_unstarted_needs_gpu(self.store):
                rows = runs.find(self.store, Run.id, Run.progress, status=Status.RUNNING)
                begun = {row["id"] for row in rows if row["progress"]}
                self.standbys.prepare([g for each, g in self.active.items() if each.run in begun])
            elif not self.active:  # or the last of them may be about to take one
                self.standbys.clear()

    def _beat(self, force: bool = False) -> None:
        when, note = self._last_beat
        if force or note != self.note or time.monotonic() - when > launcher.lease() / 6:
            self._last_beat = time.monotonic(), self.note
            row = {"id": self.id, "host": host_name(), "pid": os.getpid(), "note": self.note}
            workers.beat(self.store, row | {"devices": self.slots.names})

    def _lost(self) -> tuple[list[Attempt], list[str]]:
        """The attempts that no living worker attends to, and the workers that are dead."""
        held, listed = workers.attempts(self.store), workers.listed(self.store)
        alive = {worker["id"] for worker in launcher.living(self.home)} | {self.id}
        lost = [
            attempt
            for attempt, worker in held.items()
            if worker not in alive or (worker == self.id and attempt not in self.active)
        ]
        return lost, [worker["id"] for worker in listed if worker["id"] not in alive]

    def _recover(self) -> None:
        with self.claiming:
            if not any(self._lost()):
                return
            with self.store.write():
                lost, dead = self._lost()
                for attempt in lost:
                    log.info("Run %d lost its worker", attempt.run)
                    lifecycle.interrupt(self.store, attempt, "its worker died")
                for worker in dead:
                    workers.remove(self.store, worker)
                    launcher.worker_lock(self.home, worker).unlink(missing_ok=True)

    def _has_idled(self, ready: bool, pending: dict[str, int]) -> bool:
        if self.options.idle_seconds is None:
            return False
        wishes = map(Wish.of, runs.queued(self.store) if ready and not self.active else [])
        may_come = "waiting" in pending and "running" in pending
        if self.active or may_come or any(wish.candidates(self.slots.names) for wish in wishes):
            self._idle_since = None
            return False
        now = self.store.now()
        if self._idle_since is None:
            self._idle_since = now
            return False
        # Another host's run may need us yet, unless that host has been heard from since.
        busy = set(workers.attempts(self.store).values())
        unheard = any(
            w["id"] in busy and w["host"] != host_name() and w["heartbeat"] < self._idle_since
            for w in workers.listed(self.store)
        )
        return not unheard and now - self._idle_since >= self.options.idle_seconds
