"""The app: its look, its palette, and its leaving when the terminal is gone."""

import os
import signal
import sys
import time
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from textual import events
from textual.app import App, SystemCommand
from textual.filter import ANSIToTruecolor, LineFilter
from textual.screen import Screen

from workbench.tui import keys, themes
from workbench.tui.memory import Memory
from workbench.tui.panes.detail import PANES
from workbench.tui.reading import Reader
from workbench.tui.screens.dialogs import Help
from workbench.tui.screens.main import MainScreen
from workbench.tui.typeahead import Typeahead
from workbench.workspace import Workspace


class WorkbenchApp(App[None]):
    TITLE = "Adversarial workbench"
    CSS_PATH = "app.tcss"

    def __init__(self, workspace: Workspace, select: int | None = None) -> None:
        super().__init__()
        self.read, self.memory, self.select = (
            Reader(workspace),
            Memory(workspace.home.files),
            select,
        )
        self.animation_level = "none"  # over SSH, animation is only delay
        self.typeahead = Typeahead(self, super().on_event)
        self._visit: dict[str, float] = {}
        self.register_theme(themes.DARK)
        self.register_theme(themes.LIGHT)
        wanted = os.environ.get("TEXTUAL_THEME") or self.memory.values.get("theme")
        self.theme = wanted if wanted in self.available_themes else themes.for_terminal()

    def get_default_screen(self) -> MainScreen:
        self.main = MainScreen(self.read, self.memory, self.select)
        return self.main

    def get_theme_variable_defaults(self) -> dict[str, str]:
        return themes.variables(self.current_theme.dark, self.console.color_system == "truecolor")

    def get_line_filters(self) -> Sequence[LineFilter]:
        """Nothing here is drawn in ANSI colours, so converting them would only cost time."""
        return [f for f in super().get_line_filters() if not isinstance(f, ANSIToTruecolor)]

    def on_mount(self) -> None:
        self.watch(self, "theme", lambda name: self.memory.keep(theme=name), init=False)
        self.set_interval(2, self._look_after)
        self.run_worker(self.typeahead.feed())
        if not self.is_headless:
            signal.signal(signal.SIGHUP, signal.SIG_DFL)
            sys.setswitchinterval(0.0005)  # a thread that reads gives way to a key at once

    async def on_event(self, event: events.Event) -> None:
        # What ends after the last key is news, though the screen may have been open all night.
        if isinstance(event, events.Key | events.MouseDown):
            self._visit = {"seen": self.main.board.last_end, "left": time.time()}
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            self.typeahead.waiting.put_nowait(event)
        else:
            await super().on_event(event)

    async def _look_after(self) -> None:
        # Textual would spin on a dead terminal. The runs are the worker's, so nothing is lost.
        if not self.is_headless and not os.isatty(0):
            os._exit(0)
        if visit := self._visit:
            self._visit = {}
            self.run_worker(partial(self.memory.keep, **visit), thread=True)

    def on_unmount(self) -> None:
        if self._visit:
            self.memory.keep(**self._visit)
        self.read.close()

    def action_help(self) -> None:
        self.push_screen(Help())

    def action_flip_theme(self) -> None:
        self.theme = (themes.LIGHT if self.current_theme.dark else themes.DARK).name

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        def command(title: str, key: str, action: str) -> SystemCommand:
            return SystemCommand(title, f"Key: {key}", partial(self.run_action, action, screen))

        if screen is self.main:
            yield from (
                command(f"New {kind} run", "n", f"new({kind!r})")
                for kind in self.read.workspace.kinds()
            )
            for index, pane in enumerate(PANES):
                yield command(f"Go to {pane.__name__}", str(index + 1), f"go({index})")
            for key in keys.EVERY:
                if len(key.actions) == 1:
                    yield command(key.does, key.written, *key.actions.values())
        yield SystemCommand("Theme", "Light, dark and others", self.action_change_theme)
