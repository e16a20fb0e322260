"""Fitting a table of results to a terminal's width. Its numbers are the last to lose room."""

import textwrap
from itertools import zip_longest

from rich.cells import cell_len
from textual.content import Content

from plots.markup import Grid
from plots.text import visible
from workbench.pivot import FULL, NO_N, VALUE, Pivot
from workbench.tui.text import HEADING, MUTED, cell, plain, row, stack

GAP = "  "
NAME, MIN_NAME = 14, 6  # cells; a longer name takes more lines


def _widths(grid: Grid, width: int, name: int) -> list[int]:
    """Headings of numbers, and then names, are wrapped as far as they must be."""
    columns = [list(map(visible, own)) for own in zip(grid.heads, *grid.lines, strict=True)]
    sizes = [max(map(cell_len, own)) for own in columns]
    least = [
        min(size, name)
        if at < grid.names
        else max(*map(cell_len, own[1:]), min(name, max(map(len, own[0].split()), default=0)))
        for at, (size, own) in enumerate(zip(sizes, columns, strict=True))
    ]
    for part in (range(grid.names, len(sizes)), range(grid.names)):
        while _total(sizes) > width and (loose := [at for at in part if sizes[at] > least[at]]):
            sizes[max(loose, key=sizes.__getitem__)] -= 1
    return sizes


def _total(sizes: list[int]) -> int:
    return sum(sizes) + len(GAP) * (len(sizes) - 1)


def fitted(pivot: Pivot, width: int, turned: bool | None) -> tuple[Grid, bool]:
    """The form that says most and fits, or else the narrowest, and whether it is turned."""
    # Several factors would make too long a heading.
    sides = [turned] if turned is not None else [False, True] if len(pivot.rows) < 2 else [False]
    tried = []
    for detail in (FULL, NO_N, VALUE):
        for side in sides:
            grid = (pivot.turned() if side else pivot).grid(detail)
            if (needed := _total(_widths(grid, width, NAME))) <= width:
                return grid, side
            tried.append((needed, grid, side))
    return min(tried, key=lambda each: each[0])[1:]


def drawn(grid: Grid, width: int) -> Content:
    tries = [_widths(grid, width, name) for name in range(NAME, MIN_NAME - 1, -1)]
    sizes, lines = next((each for each in tries if _total(each) <= width), tries[-1]), []
    for at, texts in enumerate((grid.heads, *grid.lines)):
        styles = [
            HEADING if not at else MUTED * (column < grid.names) for column in range(len(sizes))
        ]
        wrapped = [
            textwrap.wrap(visible(t), size or 1) for t, size in zip(texts, sizes, strict=True)
        ]
        for parts in zip_longest(*wrapped, fillvalue=""):
            lines.append(row(*map(cell, parts, sizes, styles, strict=True), gap=GAP))
    notes = textwrap.wrap(visible(" ".join(grid.notes)), max(width, 20))
    return stack([*lines, *(plain(line, MUTED) for line in notes)])
