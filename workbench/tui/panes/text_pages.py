"""The tabs that are only text."""

import time
from typing import ClassVar

from textual.app import ComposeResult
from textual.content import Content
from textual.widget import Widget

from workbench import wording
from workbench.browsing import Record
from workbench.tui.panes.base import Pane
from workbench.tui.text import BAD, HEADING, MUTED, WARNING, pairs, paragraphs, plain, row, stack
from workbench.tui.widgets.page import Page

SHOWN = 500  # lines; `workbench logs` has all
LEVELS = {"warning": WARNING, "error": f"bold {BAD}"}


class TextPane(Pane):
    def compose(self) -> ComposeResult:
        self.page = Page()
        yield self.page

    @property
    def target(self) -> Widget:
        return self.page


def _logged(event: Record) -> Content:
    when = plain(time.strftime("%H:%M:%S", time.localtime(event["time"])), MUTED)
    level = event["level"]
    return row(
        when, plain(f"{level}: " * (level in LEVELS) + event["message"], LEVELS.get(level, ""))
    )


class Log(TextPane):
    KEYS: ClassVar = {"g G": "first, last", "y": "copy"}

    def reset(self) -> None:
        self.lines: list[Content] = []
        self.last = -1

    async def catch_up(self) -> None:
        run = self.run["id"]
        new = await self.read(self.read.browser.log_tail, run, self.last, SHOWN)
        if self.lines and not new:
            return
        at_end = not self.lines or self.page.is_vertical_scroll_end
        self.lines = [*self.lines, *map(_logged, new)][-SHOWN:]
        self.last = new[-1]["number"] if new else -1
        self.page.show(stack(self.lines) or plain("Nothing is logged yet.", MUTED))
        if at_end:
            self.page.scroll_end(animate=False)

    def copied(self) -> tuple[str, str] | None:
        return stack(self.lines).plain, "the log"


class Settings(TextPane):
    KEYS: ClassVar = {"e": "edit a copy", "y": "copy the command"}

    async def catch_up(self) -> None:
        run = await self.read(self.read.workspace.peek, self.run["id"])
        sections = {"Results": wording.headlines(run), **wording.details(run)}
        parts = (
            stack([plain(title, HEADING), pairs(lines)])
            for title, lines in sections.items()
            if lines
        )
        self.page.show(paragraphs(parts))
