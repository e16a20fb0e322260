"""A run's table of results, with a cursor on one cell."""

from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content

from plots.charts import Table
from workbench import tables
from workbench.tables import Row
from workbench.tui.text import MUTED, cell, plain, row
from workbench.tui.widgets.rows import Rows
from workbench.wording import Result

HEADINGS = Row("", [])
MIN_NAME = 10  # cells


class ResultsTable(Rows[Row]):
    """Where it is narrow, intervals go first and then headings shorten."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("right", "column(1)", "Next column"),
        Binding("left", "column(-1)", "Previous column"),
    ]

    def __init__(self, id: str) -> None:
        super().__init__(self._line, id=id)
        self.given: list[Row] = []
        self.column, self.backwards = 0, False
        self.sorted_by: int | None = None

    @property
    def result(self) -> Result | None:
        return self.current.cells[self.column] if self.current else None

    def fill(self, given: list[Row], table: Table) -> None:
        self.given, self.table = given, table
        if self.sorted_by is not None:
            given = tables.ordered(given, table, self.sorted_by, self.backwards)
        self.styles.height = len(given) + 1
        self.show([HEADINGS, *given])

    def stops_at(self, item: Row) -> bool:
        return item is not HEADINGS

    def sort(self, backwards: bool) -> None:
        self.sorted_by, self.backwards = self.column, backwards
        self.fill(self.given, self.table)

    def action_column(self, by: int) -> None:
        self.column = (self.column + by) % len(self.table.columns)
        self.redraw()
        self.post_message(self.Moved(self))

    def _line(self, item: Row, width: int) -> Content:
        names = max(len(each.name) for each in self.given)
        sorted_mark = " ▴" if self.backwards else " ▾"
        headings = [
            heading + sorted_mark * (index == self.sorted_by)
            for index, heading in enumerate(self.table.columns.values())
        ]
        for intervals, heads in ((True, 99), (False, 99), (False, 8), (False, 0)):
            sizes = [
                max(
                    min(len(head), heads),
                    *(len(tables.written(r.cells[i], intervals)) for r in self.given),
                )
                for i, head in enumerate(headings)
            ]
            if (room := width - sum(sizes) - 2 * len(sizes)) >= names:
                break
        if item is HEADINGS:
            name, texts = self.table.heading, headings
        else:
            name, texts = item.name, [tables.written(each, intervals) for each in item.cells]
        here = self.column if item is self.current and self.has_focus else None
        cells = [
            cell(text, size, MUTED if item is HEADINGS else "bold reverse" if index == here else "")
            for index, (text, size) in enumerate(zip(texts, sizes, strict=True))
        ]
        first = cell(name, min(names, max(room, MIN_NAME)), MUTED if item is HEADINGS else "bold")
        return row(first, *cells, gap="  ")

    def about(self) -> Content:
        """The cell under the cursor, in full."""
        if not (result := self.result):
            return Content()
        return row(
            plain(f"{result.text} {result.interval}", "bold"), plain(result.headline.label, MUTED)
        )
