"""A run's headline numbers as a table, for the kinds whose views have one."""

from typing import NamedTuple

from db.store import Record
from plots.charts import Table
from plots.text import BEST
from workbench import wording
from workbench.wording import Result


class Row(NamedTuple):
    name: str  # with its mark
    cells: list[Result | None]


def rows(run: Record, table: Table) -> list[Row]:
    results, summary = wording.results(run), run["summary"]
    if not (named := summary.get(table.group)):
        return []

    def row(name: str, best: object, before: str, after: str) -> Row:
        cells = [results.get(before + column + after) for column in table.columns]
        return Row(name + f" {BEST}" * bool(best), cells)

    first = row(table.baseline_name, summary.get(f"best{table.baseline}"), "", table.baseline)
    return [first, *(row(n, o.get("best"), f"{table.group}.{n}.", "") for n, o in named.items())]


def ordered(given: list[Row], table: Table, column: int, backwards: bool = False) -> list[Row]:
    """The best first, and rows without a value last."""
    reverse = (list(table.columns)[column] in table.highest_first) != backwards
    filled = [(cell.number, row) for row in given if (cell := row.cells[column])]
    filled.sort(key=lambda pair: pair[0], reverse=reverse)
    return [*(row for _, row in filled), *(row for row in given if not row.cells[column])]


def written(cell: Result | None, interval: bool = True) -> str:
    if cell is None:
        return "–"
    return f"{cell.text} {cell.interval.replace('95%: ', '') * interval}".rstrip()


def as_text(given: list[Row], table: Table) -> list[list[str]]:
    """With its headings."""
    lines = [[row.name, *map(written, row.cells)] for row in given]
    return [[table.heading, *table.columns.values()], *lines]


def legend(run: Record, table: Table) -> str:
    caption = wording.views_of(run["kind"]).caption([run["summary"]])
    return ". ".join(filter(None, [caption, table.legend]))
