"""Reading the workspace beside the screen, so that no key waits for the database."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from peewee import PeeweeException
from textual.widget import Widget

from db.store import StorageError
from jobs.errors import WorkbenchError
from workbench.workspace import Workspace


class Reader:
    """A few threads, each with a connection that stays open."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.store = workspace, workspace.store
        self._threads = ThreadPoolExecutor(3, "reader")

    async def __call__[Answer](
        self, query: Callable[..., Answer], /, *args: Any, **named: Any
    ) -> Answer:
        """`query(store, ...)`, in a thread."""

        return await self.do(query, self.store, *args, **named)

    async def do[Answer](self, task: Callable[..., Answer], /, *args: Any, **named: Any) -> Answer:
        def work() -> Answer:
            try:
                return task(*args, **named)
            except PeeweeException:
                self.store.close()  # the next query connects again
                raise

        return await asyncio.wrap_future(self._threads.submit(work))

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


class Errand:
    """Work that brings a widget up to date. Asked for while it runs, it runs once more."""

    def __init__(self, owner: Widget, work: Callable[[], Awaitable[None]]) -> None:
        self.owner, self.work = owner, work
        self._wanted = self._busy = False
        self._round = 0

    def ask(self) -> None:
        self._wanted = True
        if not self._busy:
            self.restart()

    def restart(self) -> None:
        """Drop what is under way, since its answer is no longer wanted."""
        self._wanted = self._busy = True
        self._round += 1
        run: Callable[[], Any] = self._run  # not a coroutine, which might be dropped unstarted
        self.owner.run_worker(run, group=str(id(self)), exclusive=True)

    async def _run(self) -> None:
        mine = self._round
        try:
            while self._wanted:
                self._wanted = False
                # The run was deleted just now, or the database is away, which the top bar says.
                with suppress(PeeweeException, StorageError, WorkbenchError):
                    await self.work()
        finally:
            self._busy = self._round != mine
