"""A setting's input. Under it: its error, and with the focus, its help, completions and preview."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.message import Message
from textual.widget import Widget
from textual.widgets import Input, Label

from jobs.errors import cause
from plots.text import visible
from workbench import wording
from workbench.completion import Named, Option
from workbench.tui.reading import Errand, Reader
from workbench.tui.text import BAD, GOOD, MUTED, cell, meant, plain, row, stack
from workbench.tui.widgets.choice import Choice
from workbench.tui.widgets.lines import Block

LISTED = 5  # completions
PAUSE = 0.15  # seconds without a key before a file is read


@dataclass(frozen=True)
class Source:
    """What a field names, and how to look that up."""

    read: Reader
    named: Named
    several: bool = False  # with commas between


class Field(Widget):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("tab", "complete", "Complete"),
        Binding("ctrl+n", "cycle", "Next completion"),
    ]

    @dataclass
    class Changed(Message):
        field: Field

    def __init__(
        self,
        name: str,
        help: str,
        given: Any = None,
        choices: Mapping[str, Any] = {},
        source: Source | None = None,
    ) -> None:
        super().__init__()
        self.setting, self.help, self.given, self.source = name, help, given, source
        self.shown, self.note = visible(wording.typed(given)), Block()
        self.input: Input | Choice = Choice(choices, given, f"field-{name}")
        if not choices:
            self.input = Input(self.shown, compact=True, id=f"field-{name}")
            self.input.cursor_blink = False
        self.problem, self.preview = "", Content()
        self.options: list[Option] = []
        self._taken: int | None = None  # the option that was put in, which leaves the list as it is
        self._typing, self._default, self.chooses = False, "", bool(choices)
        self._lookup = Errand(self, self._look_up)

    def compose(self) -> ComposeResult:
        yield from (Label(self.setting.replace("_", " ")), self.input, self.note)

    @property
    def value(self) -> Any:
        """None if left at its default."""
        if isinstance(self.input, Choice):
            return self.input.picked
        # What an input can't show survives as long as it isn't edited.
        if self.input.value == self.shown:
            return self.given
        return meant(self.input.value).strip() or None

    def show_default(self, default: Any, real: bool = True) -> None:
        """One that isn't `real` only says where the value will come from."""
        self._default = wording.typed(default) * real
        if isinstance(self.input, Input):
            self.input.placeholder = visible(wording.typed(default)) or "–"
        elif self.input.default != default:
            self.input.default = default
            self.input.redraw()

    def complain(self, problem: str) -> None:
        if problem != self.problem:
            self.problem = problem
            self.explain()

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
        if self._taken is None or self._parts()[1] != self.options[self._taken][0]:
            self._taken, self._typing = None, event.input.has_focus and event.value != self.shown
        if self.source and event.input.has_focus:
            self._lookup.restart()
        self.post_message(self.Changed(self))

    def on_choice_changed(self) -> None:
        self.post_message(self.Changed(self))

    def on_descendant_focus(self) -> None:
        self.explain()
        if self.source:
            self._lookup.restart()

    def on_descendant_blur(self) -> None:
        self._typing = False
        self.explain()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Tab completes only what is being typed. Otherwise it moves on."""
        return self._offering and (action == "cycle" or self._typing)

    def action_complete(self) -> None:
        self._take(0)

    def action_cycle(self) -> None:
        self._take(0 if self._taken is None else (self._taken + 1) % len(self.options))

    @property
    def _offering(self) -> bool:
        whole = self._parts()[1] in dict(self.options) and self._taken is None
        return bool(self.options) and not whole

    def _parts(self) -> tuple[str, str]:
        """What stands before the name that is being typed, and that name."""
        text = meant(self.input.value) if isinstance(self.input, Input) else ""
        head, comma, last = text.rpartition(",")
        return (head + comma, last.strip()) if self.source and self.source.several else ("", text)

    def _take(self, index: int) -> None:
        assert isinstance(self.input, Input)
        value, folder = self.options[index][0], self.options[index][0].endswith(("/", ":"))
        # Tab goes on into a folder or a Python file, where cycling passes over it.
        self._taken, self._typing = None if folder and self._typing else index, False
        self.input.value = visible(self._parts()[0] + value)
        self.input.cursor_position = len(self.input.value)

    async def _look_up(self) -> None:
        assert self.source and isinstance(self.input, Input)
        read, named, typed = self.source.read, self.source.named, self._parts()[1]
        if self._taken is None:
            self.options = await read(read.browser.options, named, typed)
        self.preview = Content()
        self.explain()
        await asyncio.sleep(PAUSE)
        if not (source := typed or self._default):
            return
        try:
            lines = await read(read.browser.preview, named, source)
        except Exception as error:
            self.preview = plain("" if self._offering and self._typing else cause(error), BAD)
        else:
            room = max(20, self.input.size.width - 1)
            firsts = [cell(f"  {line}", room, MUTED) for line in lines[1:]]
            self.preview = stack([plain(f"✓ {lines[0]}", GOOD), *firsts] if lines else [])
        self.explain()

    def explain(self) -> None:
        here = self.screen.focused is self.input
        parts = [plain(f"✗ {self.problem}", BAD)] * bool(self.problem)
        if here:
            parts += [plain(self.help, f"italic {MUTED}"), *self._listing(), self.preview]
        self.set_class(here, "here")
        self.note.show(stack(filter(None, parts)))
        if here:
            self.call_after_refresh(self.scroll_visible, animate=False)

    def _listing(self) -> list[Content]:
        if not self._offering:
            return []
        at = self._taken or 0
        first, room = max(0, at - LISTED + 1), max(20, self.input.size.width - 1)
        key = "tab" if self._typing else "^n"
        lines = []
        for index, (value, about) in enumerate(self.options[first : first + LISTED], start=first):
            here = index == at
            lead = "▸" if here and self._taken is not None else key * here
            line = row(
                cell(lead, 3, "$text-accent"), plain(value, "$text-primary"), plain(about, MUTED)
            )
            lines.append(line.truncate(room, ellipsis=True))
        return lines
