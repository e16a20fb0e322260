"""Widgets that do no more work than their text needs: no layout, and no line drawn twice."""

from collections.abc import Callable, Sequence

from rich.segment import Segment
from textual import events
from textual.cache import LRUCache
from textual.content import Content
from textual.strip import Strip
from textual.style import Style
from textual.widget import Widget
from textual.widgets import Static

Item = tuple[Content, Callable[[], object]]  # of a menu: its text, and what a click does

_painted: LRUCache[tuple[object, ...], Strip] = LRUCache(2000)


def paint(widget: Widget, line: Content, width: int, style: Style) -> Strip:
    """One line, cut or filled to the width."""
    key = line.plain, tuple(line.spans), width, style, widget.app.theme
    if (strip := _painted.get(key)) is None:
        line = line.truncate(width, ellipsis=True, pad=True)
        pieces = line.render(style, "", widget.app.stylesheet.parse_style)
        segments = [Segment(text, own.rich_style) for text, own in pieces]
        _painted[key] = strip = Strip(segments, width)
    return strip


class Drawing(Widget):
    """Lines that are made for the room there is, when they are about to be seen."""

    ALLOW_SELECT = False

    def __init__(self, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(id=id, classes=classes)
        self._lines: Sequence[Content] = ()
        self._drawn_for: object = None

    def draw(self, width: int, height: int) -> Sequence[Content]:
        raise NotImplementedError

    def redraw(self) -> None:
        self._drawn_for = None
        self.refresh()

    def render_line(self, y: int) -> Strip:
        if self._drawn_for != (room := (self.size, self.app.theme)):
            self._drawn_for, self._lines = room, self.draw(*self.size)
        line = self._lines[y] if y < len(self._lines) else Content()
        return paint(self, line, self.size.width, self.visual_style)


class Lines(Drawing):
    """As high as its lines are many. They don't wrap."""

    lines: Sequence[Content] = ()

    def show(self, *lines: Content) -> None:
        if len(lines) != len(self.lines):
            self.styles.height = len(lines)
        elif all(map(Content.is_same, lines, self.lines, strict=True)):
            return
        self.lines = lines
        self.redraw()

    def draw(self, width: int, height: int) -> Sequence[Content]:
        return self.lines


class Menu(Drawing):
    """One line of things to click. Where room is short, those just before the last give way."""

    def __init__(self, id: str | None = None, gap: str = "  ") -> None:
        super().__init__(id)
        self.gap = gap
        self.items: Sequence[Item] = []

    def show(self, items: Sequence[Item]) -> None:
        old, self.items = self.items, items
        same = len(old) == len(items) and all(
            a.is_same(b) for (a, _), (b, _) in zip(old, items, strict=True)
        )
        if not same:
            self.redraw()

    def _fitting(self) -> list[Item]:
        items, room = list(self.items), self.size.width + len(self.gap)
        while items[1:] and sum(text.cell_length + len(self.gap) for text, _ in items) > room:
            del items[-2]
        return items

    def draw(self, width: int, height: int) -> Sequence[Content]:
        return [Content(self.gap).join(text for text, _ in self._fitting())]

    def on_click(self, event: events.Click) -> None:
        x = event.get_content_offset_capture(self).x
        for text, act in self._fitting():
            if 0 <= x < text.cell_length:
                act()
            x -= text.cell_length + len(self.gap)


class Block(Static):
    """Text that wraps. Without any, it takes no room."""

    def __init__(
        self,
        content: Content | None = None,
        id: str | None = None,
        classes: str | None = None,
        fixed: bool = False,
    ) -> None:
        """A `fixed` one has its height from the styles, so a change needs no layout."""
        super().__init__(content or Content(), id=id, classes=classes)
        self.text, self.fixed = content or Content(), fixed
        self.display = bool(content)

    def show(self, content: Content) -> None:
        if not content.is_same(self.text):
            self.text = content
            self.update(content, layout=not self.fixed)
            self.display = bool(content)
