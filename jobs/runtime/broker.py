"""Huey, which wakes a worker's idle thread when there may be work.

Huey forgets a task as it hands it out, so a message carries nothing. The thread takes the next run
from the run table, and a message that is lost or doubled changes no result.
"""

import logging
from collections.abc import Callable
from typing import Any

from huey import Huey, PostgresHuey, SqliteHuey
from huey.serializer import JSONSerializer

from db.store import NETWORK_LIMITS
from jobs.runtime.home import Home

log = logging.getLogger(__name__)


class Broker:
    def __init__(self, home: Home, work: Callable[[], None] | None = None) -> None:
        shared: dict[str, Any] = {"results": False, "serializer": JSONSerializer()}
        if home.url:
            shared |= {name: home.store.database.connect_params[name] for name in NETWORK_LIMITS}
            with home.store.write():  # two processes that both create Huey's tables collide
                self.huey: Huey = PostgresHuey("workbench", dsn=home.url, **shared)
        else:
            file = str(home.files / "queue.db")
            self.huey = SqliteHuey("workbench", filename=file, journal_mode="delete", **shared)

        @self.huey.task(name="take_next_runs")
        def take_next_runs() -> None:
            if work:
                work()

        self.wake = take_next_runs


def wake_workers(home: Home, runs: int = 1) -> None:
    try:
        broker = Broker(home)
        for _ in range(min(runs, 8)):
            broker.wake()
        broker.huey.storage.close()
    except Exception as error:
        # The runs are committed, and a worker looks for them every second in any case.
        log.debug("Could not wake the workers: %s", error)
