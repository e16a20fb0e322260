"""A choice among a few values, on one line."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.message import Message

from workbench.tui.text import CHOSEN, MUTED, plain, row
from workbench.tui.widgets.lines import Drawing


class Choice(Drawing, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("right,l,space", "turn(1)", "Next"),
        Binding("enter", "app.focus_next", "Keep"),
        Binding("left,h", "turn(-1)", "Previous"),
    ]

    class Changed(Message):
        pass

    def __init__(self, choices: Mapping[str, Any], picked: Any, id: str) -> None:
        """While nothing is `picked`, the default holds."""
        super().__init__(id=id)
        self.choices, self.picked = choices, picked
        self.default: Any = None
        self._first = 0  # of those in view

    @property
    def _index(self) -> int:
        values, value = list(self.choices.values()), self.picked
        value = self.default if value is None else value
        return values.index(value) if value in values else 0

    def action_turn(self, by: int) -> None:
        value = list(self.choices.values())[(self._index + by) % len(self.choices)]
        self.picked = None if value == self.default else value
        self.redraw()
        self.post_message(self.Changed())

    def draw(self, width: int, height: int) -> Sequence[Content]:
        style = CHOSEN if self.has_focus else "" if self.picked is None else "bold"
        parts = [
            plain(
                f"{'●' if index == self._index else '○'} {name}",
                style if index == self._index else MUTED,
            )
            for index, name in enumerate(self.choices)
        ]
        fits = row(*parts[: self._index + 1], gap="  ").cell_length < width
        self._first = 0 if fits else self._index
        return [row(*parts[self._first :], gap="  ")]

    def on_focus(self) -> None:
        self.redraw()

    def on_blur(self) -> None:
        self.redraw()

    def on_click(self, event: events.Click) -> None:
        x = event.x
        for index, name in list(enumerate(self.choices))[self._first :]:
            if 0 <= x < len(name) + 2 and index != self._index:
                self.action_turn(index - self._index)
            x -= len(name) + 4
