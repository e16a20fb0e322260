"""Runs side by side: the settings that differ, the results, and their charts laid together."""

from collections.abc import Sequence
from typing import ClassVar

from rich.cells import cell_len
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.screen import Screen

from jobs.errors import WorkbenchError
from workbench import comparison
from workbench.tui.board import Board
from workbench.tui.clipboard import copy
from workbench.tui.reading import Errand, Reader
from workbench.tui.screens.save import SaveScreen
from workbench.tui.text import BAD, HEADING, MUTED, cell, paragraphs, plain, row, stack
from workbench.tui.widgets.chart import Gallery
from workbench.tui.widgets.key_bar import KeyBar
from workbench.tui.widgets.page import Page

KEYS = {
    ", .": "chart",
    "m": "means or seeds",
    "t": "turn table",
    "tab": "side",
    "s": "save",
    "y": "copy",
    "esc": "back",
}
WIDEST = 36  # column
REFRESH = 3  # seconds


def _drawn(table: Sequence[Sequence[str]]) -> Content:
    widths = [min(WIDEST, max(map(cell_len, column))) for column in zip(*table, strict=True)]

    def line(cells: Sequence[str], first: str, rest: str) -> Content:
        return row(
            *map(cell, cells, widths, [first, *[rest] * (len(cells) - 1)], strict=True), gap="   "
        )

    return stack([line(table[0], HEADING, HEADING), *(line(r, MUTED, "") for r in table[1:])])


class CompareScreen(Screen[None]):
    AUTO_FOCUS = "#table"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q", "dismiss", "Back"),
        Binding("comma", "step(-1)", "Previous chart"),
        Binding("full_stop", "step(1)", "Next chart"),
        Binding("m", "seeds", "Means or seeds"),
        Binding("t", "turn", "Turn the table"),
        Binding("s", "save", "Save"),
        Binding("y", "yank", "Copy the table"),
        Binding("question_mark", "app.help", "Help"),
    ]

    def __init__(self, read: Reader, board: Board, ids: Sequence[int]) -> None:
        super().__init__()
        self.VERTICAL_BREAKPOINTS = [(0, "short"), (44, "tall")]
        self.read, self.board, self.ids = read, board, ids
        self.table, self.gallery = Page(plain("Reading…", MUTED), id="table"), Gallery()
        self.each_seed = False
        self.turned: bool | None = None  # until the user says, whichever is narrower
        self.tables: list[list[list[str]]] = []
        self.legend = ""
        self.errand = Errand(self, self._load)
        self._loaded: object = None

    def compose(self) -> ComposeResult:
        self.table.border_title = f"Runs {comparison.id_list(self.ids)}"
        yield self.table.add_class("frame")
        yield Vertical(self.gallery, classes="frame")
        yield KeyBar()

    def on_mount(self) -> None:
        self.query_one(KeyBar).offer(KEYS)
        self.errand.ask()
        self.set_interval(REFRESH, self.errand.ask)

    async def _load(self) -> None:
        workspace, runs = self.read.workspace, self.board.runs
        state = self.each_seed, [runs.get(run, {}).get("revision") for run in self.ids]
        if state == self._loaded:
            return
        try:
            compared = await self.read(workspace.compare, *self.ids)
            self.tables = list(comparison.tables(compared).values())
            self.legend = comparison.legend(compared)
            self._show_tables()
            self.gallery.show(await self.read(workspace.plots, *self.ids, each_seed=state[0]))
        except WorkbenchError as error:
            self.table.show(plain(error, BAD))
        self._loaded = state

    def _oriented(self) -> list[list[list[str]]]:
        turned = [[list(line) for line in zip(*table, strict=True)] for table in self.tables]
        if self.turned is None:
            widths = [
                max(_drawn(t).split()[0].cell_length for t in ts) for ts in (self.tables, turned)
            ]
            self.turned = widths[0] > max(self.size.width - 4, widths[1])
        return turned if self.turned else self.tables

    def _show_tables(self) -> None:
        self.table.show(paragraphs(map(_drawn, self._oriented())))
        self.table.border_subtitle = self.legend

    def action_step(self, by: int) -> None:
        self.gallery.step(by)

    def action_seeds(self) -> None:
        self.each_seed = not self.each_seed
        self.errand.restart()

    def action_turn(self) -> None:
        if self.tables:
            self.turned = not self.turned
            self._show_tables()

    def action_save(self) -> None:
        self.app.push_screen(SaveScreen(self.read, self.ids))

    def action_yank(self) -> None:
        if self.tables:
            lines = (
                "\t".join(plain(c).plain for c in line) for t in self._oriented() for line in t
            )
            copy(self, "\n".join(lines), "the table")
