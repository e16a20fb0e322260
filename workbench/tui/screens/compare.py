"""Runs side by side: their table of results, the paired tests, and their charts together."""

from collections.abc import Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.screen import Screen

from jobs.errors import WorkbenchError
from plots.markup import Grid
from workbench import comparison, differences
from workbench.browsing import Record
from workbench.pivot import Pivot
from workbench.tui.board import Board
from workbench.tui.clipboard import copy
from workbench.tui.fitting import drawn, fitted
from workbench.tui.reading import Errand, Reader
from workbench.tui.screens.save import SaveScreen
from workbench.tui.text import BAD, MUTED, paragraphs, plain
from workbench.tui.widgets.chart import Gallery
from workbench.tui.widgets.key_bar import KeyBar
from workbench.tui.widgets.page import Page

KEYS = {
    ", .": "chart",
    "m": "seeds",
    "a": "all results",
    "t": "turn",
    "s": "save",
    "y": "copy",
    "esc": "back",
}
REFRESH = 3  # seconds


class CompareScreen(Screen[None]):
    AUTO_FOCUS = "#table"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q", "dismiss", "Back"),
        Binding("comma", "step(-1)", "Previous chart"),
        Binding("full_stop", "step(1)", "Next chart"),
        Binding("m", "seeds", "Means or seeds"),
        Binding("a", "all", "All results, or the main ones"),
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
        self.each_seed = self.every_result = False
        self.turned: bool | None = None  # until the user says, whichever says more
        self.pivot: Pivot | None = None
        self.differences: list[Record] = []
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
        state = (
            self.each_seed,
            self.every_result,
            [runs.get(run, {}).get("revision") for run in self.ids],
        )
        if state == self._loaded:
            return
        rows, rate = ["seed"] * self.each_seed, ["all"] * self.every_result
        try:
            self.pivot = await self.read(workspace.table, *self.ids, rows=rows, rate=rate)
            self._show_table()
            self.differences = await self.read(workspace.differences, *self.ids)
            self._show_table()
        except WorkbenchError as error:
            self.table.show(plain(error, BAD))
        self.gallery.show(await self.read(workspace.plots, *self.ids, each_seed=state[0]))
        self._loaded = state

    def on_resize(self) -> None:
        self._show_table()

    def _show_table(self) -> None:
        if not self.pivot:
            return
        width = self.size.width - 5
        grid, self._shown_turned = fitted(self.pivot, width, self.turned)
        parts = [drawn(grid, width)]
        if self.differences:
            heads, *lines = differences.as_text(self.differences)
            notes = [differences.legend(self.differences)]
            parts.append(drawn(Grid(heads, lines, len(heads) - 3, notes), width))
        self.table.show(paragraphs(parts))

    def action_step(self, by: int) -> None:
        self.gallery.step(by)

    def action_seeds(self) -> None:
        self.each_seed = not self.each_seed
        self.errand.restart()

    def action_all(self) -> None:
        self.every_result = not self.every_result
        self.errand.restart()

    def action_turn(self) -> None:
        if self.pivot:
            self.turned = not self._shown_turned
            self._show_table()

    def action_save(self) -> None:
        self.app.push_screen(SaveScreen(self.read, self.ids))

    def action_yank(self) -> None:
        if self.pivot:
            grid = (self.pivot.turned() if self._shown_turned else self.pivot).grid()
            lines = ("\t".join(plain(c).plain for c in line) for line in (grid.heads, *grid.lines))
            copy(self, "\n".join(lines), "the table")
