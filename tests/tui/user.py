"""Someone at the keyboard, who knows only what the screen says."""

import asyncio
import time
from contextlib import asynccontextmanager

import pytest
from textual._xterm_parser import XTermParser

from workbench.tui.app import WorkbenchApp

SMALL, WIDE = (80, 24), (130, 40)


class User:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    async def press(self, *keys):
        for key in keys:
            self.app.simulate_key(key)
        await self._answered()

    async def types(self, text):
        """All at once, as a terminal delivers it over a slow connection."""
        for event in XTermParser().feed(text):
            self.app.post_message(event)
        await self._answered()

    async def _answered(self):
        await self.pilot.pause(0)
        await self.app.typeahead.waiting.join()

    async def sees(self, *texts):
        await self.finds(lambda: all(map(self.screen().__contains__, texts)))

    async def finds(self, condition):
        deadline = time.monotonic() + 40
        while not condition():
            if time.monotonic() > deadline or not self.app.is_running:
                pytest.fail(self.screen())
            await asyncio.sleep(0.02)

    async def fills(self, name, text):
        await self.finds(lambda: self.app.screen.query(f"#field-{name}"))
        field = self.app.screen.query_one(f"#field-{name}")
        self.app.screen.set_focus(field)
        field.value = str(text)
        await self.pilot.pause(0)


@asynccontextmanager
async def using(workspace, size=WIDE, select=None):
    async with WorkbenchApp(workspace, select).run_test(size=size, notifications=True) as pilot:
        await pilot.pause(0)
        yield User(pilot)
