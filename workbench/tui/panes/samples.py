import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.cache import LRUCache
from textual.content import Content
from textual.message import Message
from textual.widget import Widget

from workbench import wording
from workbench.browsing import Record
from workbench.tui.panes.base import Pane
from workbench.tui.query import Query
from workbench.tui.reading import Errand
from workbench.tui.selection import Selection
from workbench.tui.text import CHOSEN, MUTED, WARNING, cell, plain, row
from workbench.tui.widgets.lines import Lines, Menu
from workbench.tui.widgets.rows import Rows
from workbench.tui.widgets.sample import SampleView, continues

AHEAD = 30  # samples read beyond those in view
WIDEST, HEAD = 16, 10  # cells that a column takes for its values, and for its name
GAP = "  "
BREATH = 0.04  # seconds in which what has been found is drawn, before more is looked at


class Samples(Pane):
    """The samples of one role that pass the filter. Only those in view are read in full."""

    KEYS: ClassVar = {"/": "filter", "o": "sort", ", .": "role", "p": "probe", "y": "copy"}

    @dataclass
    class Opened(Message):
        """The user wants the sample under the cursor in full."""

        run: Record
        listed: Rows[int]

    def compose(self) -> ComposeResult:
        self.role_menu, self.heads = Menu(id="roles", gap=""), Lines()
        self.list: Rows[int] = Rows(self._line)
        self.preview = SampleView(brief=True)
        self.loader = Errand(self, self._load)
        yield from (self.role_menu, self.heads, self.list, self.preview)

    @property
    def target(self) -> Widget:
        return self.list

    @property
    def sample(self) -> Record | None:
        return None if self.list.current is None else self.held.get(self.list.current)

    def copied(self) -> tuple[str, str] | None:
        if not (sample := self.sample):
            return None
        field = "text" if sample["text"] and "suffix" not in sample else "prompt"
        return sample[field], f"the sample's {field}"

    def reset(self) -> None:
        self.held: LRUCache[int, Record] = LRUCache(2000)
        self.roles: list[str] = []
        self.chosen = ""  # until the user chooses, the most telling role there is
        self.widths: dict[str, int] = {}
        self.sortable: list[str] = []
        self.selection, self._fresh = Selection(self.run["id"], "", Query()), True
        self._looking = False

    def choose(self, role: str, query: Query | None = None) -> None:
        self.chosen = role
        self._select(role, self.selection.query if query is None else query)
        self.errand.restart()

    def filter(self, query: Query) -> None:
        old = self.selection
        self._select(old.role, query, old.by, old.rising)
        self.errand.restart()

    def step(self, by: int) -> None:
        if (role := self.selection.role) in self.roles:
            self.choose(self.roles[(self.roles.index(role) + by) % len(self.roles)])

    def reorder(self, backwards: bool) -> None:
        old, orders = self.selection, ["", *self.sortable]
        if backwards:
            by, rising = old.by or next(iter(self.sortable), ""), not old.rising
        else:
            by, rising = orders[(orders.index(old.by) + 1) % len(orders)], False
        self._select(old.role, old.query, by, rising)
        self.errand.restart()

    def _select(self, role: str, query: Query, by: str = "", rising: bool = False) -> None:
        if role != self.selection.role:
            self.widths, self.sortable = {}, []
        self.selection = Selection(self.run["id"], role, query, by, rising)
        self._fresh = True

    async def catch_up(self) -> None:
        usual = list(wording.views_of(self.run["kind"]).columns)
        present = await self.read(self.read.browser.roles, self.run["id"])
        self.roles = [r for r in usual if r in present] + [r for r in present if r not in usual]
        if (role := self.chosen or next(iter(self.roles), "")) != self.selection.role:
            self._select(role, self.selection.query)
        selection, more = self.selection, True
        while more:
            more = await self.read(selection.read_on, self.read.browser)
            numbers, cursor = selection.numbers, self.list.cursor
            if self._fresh:
                await self._hold(numbers[: self.size.height + AHEAD])
                self._fresh, cursor = False, 0
            elif selection.by and cursor and self.list.current is not None:
                cursor = numbers.index(self.list.current)
            nothing = "No sample matches." if selection.query else "No samples yet."
            self.list.empty = "Looking…" if more else nothing
            self.list.show(numbers, cursor)
            self._looking = more
            self._show_heads()
            self._show_preview()
            await asyncio.sleep(BREATH * more)

    def on_rows_moved(self, event: Rows.Moved) -> None:
        event.stop()
        self._show_preview()

    def on_rows_opened(self, event: Rows.Opened) -> None:
        event.stop()
        self.post_message(self.Opened(self.run, self.list))

    def _show_preview(self) -> None:
        sample = self.sample
        if sample or self.list.current is None:
            self.preview.show(sample and self.held.get(sample["parent"]), sample)

    async def _load(self) -> None:
        top = self.list.scroll_offset.y
        await self._hold(self.list.items[max(0, top - AHEAD) : top + self.size.height + AHEAD])
        self.list.redraw()
        self._show_heads()
        self._show_preview()

    async def _hold(self, numbers: Sequence[int]) -> None:
        """Read these samples, and those that they came from."""
        held, run, role = self.held, self.run["id"], self.selection.role
        for wanted in (numbers, (held[n]["parent"] for n in numbers if n in held)):
            if missing := [n for n in wanted if n is not None and n not in held]:
                for sample in await self.read(self.read.browser.samples, run, missing):
                    held[sample["number"]] = sample
        if role == self.selection.role and held is self.held:
            self._measure([held[number] for number in numbers if number in held])

    def _measure(self, samples: list[Record]) -> None:
        """Widen the columns for these samples, and note which can be sorted by."""
        usual = wording.views_of(self.run["kind"]).columns.get(self.selection.role, ("step",))
        for name in dict.fromkeys(["key", *usual, "score"]):
            if values := [each[name] for each in samples if each.get(name) not in (None, "")]:
                least = self.widths.get(name, min(len(name), HEAD))
                self.widths[name] = min(WIDEST, max(least, *map(len, map(wording.field, values))))
                if isinstance(values[0], int | float) and name not in self.sortable:
                    self.sortable.insert(0 if name == "score" else len(self.sortable), name)

    def _show_heads(self) -> None:
        selection = self.selection
        count = f"{len(selection.numbers):,} of " * bool(selection.query)
        count += wording.count(selection.looked_at, "sample") + " so far" * self._looking
        tabs = [
            (plain(f" {r} ", CHOSEN if r == selection.role else MUTED), partial(self.choose, r))
            for r in self.roles
        ]
        typed = plain(selection.query.typed, WARNING)
        arrow = "↑" if selection.rising else "↓"
        self.role_menu.show(tabs)
        heads = [
            cell(cell(name, size).plain.rstrip() + arrow, size + len(GAP), "bold $text-accent")
            if name == selection.by
            else cell(name, size, MUTED).pad_right(len(GAP))
            for name, size in self.widths.items()
        ]
        about = row(plain(f" {count}{', where' * bool(typed)}" * bool(tabs), MUTED), typed)
        self.heads.show(about, row(*heads, plain("text" * bool(heads), MUTED), gap="").pad_left(1))

    def _line(self, number: int, width: int) -> Content:
        if (sample := self.held.get(number)) is None:
            self.loader.ask()
            return plain("…", MUTED)

        def column(name: str, size: int) -> Content:
            given = sample.get(name)
            quiet = name == "key" or given is False or given is None
            style = f"bold {WARNING}" if given is True else MUTED * quiet
            return cell(wording.field(given), size, style)

        cells = [column(name, size) for name, size in self.widths.items()]
        prefix = plain(sample["prompt"][:width] * continues(sample), MUTED)
        text = sample["text"] if prefix else sample["text"] or sample["prompt"]
        return row(*cells, prefix + plain(text[:width]), gap=GAP)
