"""A list with a cursor that draws only the lines in view, however many it holds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.cache import LRUCache
from textual.content import Content
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from workbench.tui.text import MUTED, plain, row
from workbench.tui.widgets.lines import paint


class Rows[Item](ScrollView, can_focus=True):
    """The cursor has a mark in the first column, so that it shows without colour too."""

    ALLOW_SELECT = False
    COMPONENT_CLASSES: ClassVar[set[str]] = {"rows--cursor"}
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,j", "step(1)", "Down"),
        Binding("up,k", "step(-1)", "Up"),
        Binding("pagedown", "page(1)", "Page down"),
        Binding("pageup", "page(-1)", "Page up"),
        Binding("home,g", "step(-1000000000)", "First"),
        Binding("end,G", "step(1000000000)", "Last"),
        Binding("enter", "open", "Open"),
    ]

    @dataclass
    class Moved(Message):
        rows: Rows[Any]

    @dataclass
    class Opened(Message):
        rows: Rows[Any]
        item: Any

    def __init__(
        self, draw: Callable[[Item, int], Content], empty: str = "", id: str | None = None
    ) -> None:
        """`draw` makes an item's line for a width."""
        super().__init__(id=id)
        self.draw, self.empty = draw, empty
        self.items: Sequence[Item] = []
        self.cursor = 0
        self._look = 0, False, ""
        self._strips: LRUCache[object, Strip] = LRUCache(300)

    @property
    def current(self) -> Item | None:
        return self.items[self.cursor] if self.items else None

    def stops_at(self, item: Item) -> bool:
        """Whether the cursor can rest here. One that it can't rest on is never the last."""
        return True

    def show(self, items: Sequence[Item], cursor: int | None = None) -> None:
        """Cursor and scroll stay where they are, unless another cursor is given."""
        self.items = items
        self.virtual_size = Size(0, len(items))
        before = self.cursor
        self.cursor = self._nearest(before if cursor is None else cursor)
        if self.cursor != before:
            self.call_after_refresh(self._reveal)
        self.redraw()

    def redraw(self, lines: int | None = None) -> None:
        """The items have changed, or so many at the top have. Scrolling alone draws none anew."""
        self._strips.clear()
        if lines is None:
            self.refresh()
        elif self.scroll_offset.y < lines:
            self.refresh_lines(0, lines)

    def render_lines(self, crop: Region) -> list[Strip]:
        self._look = self.scrollable_content_region.width, self.has_focus, self.app.theme
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        index = y + self.scroll_offset.y
        key = index, index == self.cursor, self._look
        if (strip := self._strips.get(key)) is None:
            self._strips[key] = strip = self._strip(index, self._look[0])
        return strip

    def _strip(self, index: int, width: int) -> Strip:
        style, mark = self.visual_style, Content(" ")
        if index >= len(self.items):
            line = plain("" if index else self.empty, MUTED)
        else:
            line = self.draw(self.items[index], width - 1)
            if index == self.cursor:
                style = self.get_visual_style("rows--cursor")
                mark = plain("▌", "$text-primary" if self.has_focus else MUTED)
        return paint(self, row(mark, line, gap=""), width, style)

    def action_step(self, by: int) -> None:
        before, self.cursor = self.cursor, self._nearest(self.cursor + by, back=by < 0)
        self.refresh_line(before)
        self.refresh_line(self.cursor)
        self._reveal()
        self.post_message(self.Moved(self))

    def action_page(self, by: int) -> None:
        self.action_step(by * max(1, self.size.height - 1))

    def action_open(self) -> None:
        if self.current is not None:
            self.post_message(self.Opened(self, self.current))

    def on_click(self, event: events.Click) -> None:
        if (at := event.get_content_offset(self)) is not None:
            self.action_step(at.y + self.scroll_offset.y - self.cursor)
            if event.chain == 2:
                self.action_open()

    def on_resize(self) -> None:
        self._reveal()

    def _nearest(self, index: int, back: bool = False) -> int:
        index = max(0, min(index, len(self.items) - 1))
        if not self.items or self.stops_at(self.items[index]):
            return index
        return index - 1 if back and index else index + 1

    def _reveal(self) -> None:
        """Scroll to the cursor, and to the line above it, which may be its heading."""
        height = self.scrollable_content_region.height
        top = max(min(self.scroll_offset.y, self.cursor - 1), self.cursor - height + 1, 0)
        if height and top != self.scroll_offset.y:
            self.scroll_to(y=top, animate=False, immediate=True)
