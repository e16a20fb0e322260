"""Keys that arrive together, as over a slow connection, act as if each had been waited for.

Textual sends a key to the focus at once, and acts on its binding later. So in a burst, the letters
after `/` would be taken for commands, and `x` could cancel the run that `j` was meant to leave.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from textual import events
from textual.app import App

PATIENCE = 1  # seconds to wait for a widget, which may be closing


class Typeahead:
    def __init__(self, app: App[Any], deliver: Callable[[events.Event], Awaitable[None]]) -> None:
        self.app, self.deliver = app, deliver
        self.waiting: asyncio.Queue[events.Event] = asyncio.Queue()

    async def feed(self) -> None:
        while True:
            await self.deliver(await self.waiting.get())
            for _ in range(3):  # the key, the messages that its action sends, and their own
                await self._follow()
            self.waiting.task_done()

    async def _follow(self) -> None:
        """Queue up behind what is on its way from the focus to the app."""
        for node in (self.app.focused or self.app.screen).ancestors_with_self:
            reached = asyncio.Event()
            if node.call_later(reached.set):
                with suppress(TimeoutError):
                    async with asyncio.timeout(PATIENCE):
                        await reached.wait()
