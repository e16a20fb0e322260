"""Handing out a host's devices. A slot is a file lock, which the job's process holds too."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import BinaryIO

from db.store import Record
from jobs.runtime import devices
from jobs.runtime.devices import Wish
from jobs.runtime.home import Home
from jobs.runtime.locks import try_lock

IDLE_BYTES = 2**30  # a display or the driver may hold this much of any card


@dataclass
class Grant:
    """Slots that one attempt has. They are free again only when its process is dead too."""

    locks: dict[str, BinaryIO]
    environment: dict[str, str]

    @property
    def name(self) -> str:
        return ",".join(self.locks)

    @property
    def device(self) -> str:
        """As the job sees it."""
        if self.name.startswith("cpu"):
            return "cpu"
        return "cuda" if len(self.locks) == 1 else "split"

    def release(self) -> None:
        for lock in self.locks.values():
            lock.close()


class Slots:
    """One for each GPU, and `cpu` more for runs that need none."""

    def __init__(self, home: Home, cpu: int, busy_share: float) -> None:
        self.home, self.cpu, self.busy_share = home, cpu, busy_share
        self.uuids = {f"cuda:{index}": gpu.uuid for index, gpu in enumerate(devices.gpus())}
        self.names = [*self.uuids, *(f"cpu:{index}" for index in range(cpu))]
        self.note = ""  # why the last call of `place` left a run waiting

    def place(self, queued: Iterable[Record]) -> tuple[int, Grant] | None:
        """The first run that can start now, with its slots."""
        free = {name: lock for name in self.names if (lock := self._lock(name))}
        try:
            foreign = self._foreign(free)
            open_ = [name for name in free if name not in foreign]
            self.note = ""
            for run in queued:
                wish = Wish.of(run)
                fitting = wish.candidates(self.names)
                usable = [name for name in fitting if name in open_]
                if len(usable) >= wish.count:
                    return run["id"], self._grant({n: free.pop(n) for n in usable[: wish.count]})
                blocked = [name for name in fitting if name in foreign]
                if len(fitting) - len(blocked) >= wish.count:
                    # It waits only for our own runs. Later ones may not overtake it for ever.
                    open_ = [name for name in open_ if name not in fitting]
                elif not self.note:
                    why = foreign[blocked[0]] if blocked else f"this worker lacks {wish}"
                    self.note = f"run {run['id']} waits: {why}"
            return None
        finally:
            for lock in free.values():
                lock.close()

    def _lock(self, name: str) -> BinaryIO | None:
        key = self.uuids.get(name, name).replace("/", "-")
        return try_lock(self.home.local / f"slot-{key}.lock")

    def _foreign(self, free: Iterable[str]) -> dict[str, str]:
        """Of the cards that no job of ours has, those that someone else is using."""
        idle: Sequence[str] = [name for name in free if name in self.uuids]
        now = {gpu.uuid: gpu for gpu in devices.gpus()} if idle else {}
        taken = {}
        for name in idle:
            if (gpu := now.get(self.uuids[name])) is None:
                taken[name] = f"{name} does not answer"
            elif gpu.used > max(IDLE_BYTES, self.busy_share * gpu.total):
                taken[name] = f"another process holds {gpu.used / 2**30:.0f} GiB of {name}"
        return taken

    def _grant(self, locks: dict[str, BinaryIO]) -> Grant:
        visible = ",".join(self.uuids[name] for name in locks if name in self.uuids)
        environment = {"CUDA_VISIBLE_DEVICES": visible}
        if len(self.names) > 1 and "OMP_NUM_THREADS" not in os.environ:
            # Threads that outnumber the cores slow torch many times over.
            cores = (
                len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
            )
            environment["OMP_NUM_THREADS"] = str(max(1, (cores or 1) // len(self.names)))
        return Grant(locks, environment)
