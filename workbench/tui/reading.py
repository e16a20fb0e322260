"""Reading the workspace beside the screen, so that no key waits for the database."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from typing import Any

from textual.widget import Widget

from jobs.errors import WorkbenchError
from workbench.workspace import Workspace
lazy from workbench.probing import Prober


class Reader:
    """A few threads, each with a connection that stays open."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.browser = workspace, workspace.browser
        self._threads = ThreadPoolExecutor(3, "reader")

    @cached_property
    def prober(self) -> Prober:
        """It outlasts the probe's screen, so that the model stays warm."""
        return Prober(self.workspace)

    async def __call__[Answer](
        self, task: Callable[..., Answer], /, *args: Any, **named: Any
    ) -> Answer:
        guarded = self.browser.guarded()(task)
        return await asyncio.wrap_future(self._threads.submit(guarded, *args, **named))

    def close(self) -> None:
        if "prober" in vars(self):
            self.prober.close()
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
                with suppress(WorkbenchError):
                    await self.work()
        finally:
            self._busy = self._round != mine
