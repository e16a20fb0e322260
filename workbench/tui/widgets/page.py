"""Text that scrolls with the same keys as a list."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.content import Content

from workbench.tui.widgets.lines import Block


class Scroller(VerticalScroll):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("j", "scroll_down", "Down"),
        Binding("k", "scroll_up", "Up"),
        Binding("g", "scroll_home", "Top"),
        Binding("G", "scroll_end", "Bottom"),
    ]


class Page(Scroller):
    def __init__(self, content: Content | None = None, id: str | None = None) -> None:
        super().__init__(id=id)
        self.text = Block(content)

    def compose(self) -> ComposeResult:
        yield self.text

    def show(self, content: Content) -> None:
        self.text.show(content)
