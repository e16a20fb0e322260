"""The line in which a filter is typed. What it filters follows each key."""

from collections.abc import Callable
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.widget import Widget
from textual.widgets import Input

from plots.text import visible
from workbench.tui.query import Query


class FilterBar(Input):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "clear", "Show all"),
        Binding("down,up,tab", "submit", "Keep"),
    ]

    def __init__(self) -> None:
        super().__init__(compact=True, select_on_focus=False)
        self.apply: Callable[[Query], None] = lambda _: None
        self.back: Widget | None = None

    def open(self, query: Query, example: str, apply: Callable[[Query], None]) -> None:
        self.apply, self.back, self.placeholder = apply, self.screen.focused, example
        with self.prevent(Input.Changed):
            self.value = visible(query.typed) + " " * bool(query)
        self.cursor_position = len(self.value)
        self.display = True
        self.screen.set_focus(self)

    def on_input_changed(self) -> None:
        self.apply(Query(self.value))

    def action_clear(self) -> None:
        self.value = ""
        self.screen.set_focus(self.back)

    async def action_submit(self) -> None:
        self.screen.set_focus(self.back)

    def on_blur(self) -> None:
        self.display = self.screen.focused is self  # the terminal's losing focus closes nothing
