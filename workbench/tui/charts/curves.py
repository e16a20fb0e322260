"""Line and scatter charts, with their bands, axes and legend."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any

from textual.content import Content

from plots.shaping import Plot, Series, spaced
from plots.text import number
from workbench.tui.charts.canvas import Canvas
from workbench.tui.text import MUTED, cell, flow, plain, row
from workbench.tui.themes import ink, tint

MAX_SERIES = 8  # the latest ones; a terminal can't tell more apart
MAX_BANDS = 4
FEW = 12  # points, up to which each has a marker
MARKERS = "●■▲◆▼✚★✖○□△◇▽+☆×"

Band = list[tuple[Any, float, float]]  # at each x, the low and the high end


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    dots: int

    @classmethod
    def over(cls, values: Sequence[float], dots: int) -> Scale:
        low, high = min(values), max(values)
        room = 0 if high - low > abs(low) * 1e-9 + 1e-300 else abs(low) / 10 or 1
        return cls(low - room, high + room, dots)

    def __call__(self, value: float) -> int:
        share = (value / 2 - self.low / 2) / (self.high / 2 - self.low / 2)  # halves can't overflow
        return 0 if share < 0 else self.dots - 1 if share > 1 else round(share * (self.dots - 1))

    def ruled(self) -> tuple[Scale, list[float]]:
        """A slightly wider scale with its ticks: round numbers, a whole number of lines apart."""
        lines = self.dots // 4
        least = self.high / (lines - 1) - self.low / (lines - 1)
        unit = 10.0 ** math.floor(math.log10(least))
        gaps = range(2 if lines < 16 else 3, max(3, min(8, lines // 2 + 1)))
        steps = (1, 2, 2.5, 5, 10, 20, 25, 50, 100, 200)

        def lowest(line: float) -> int:
            return math.floor(self.low / line + 1e-9)

        # What one line stands for, and the lines between ticks.
        ways = [(unit * step / gap, gap) for step in steps for gap in gaps]
        fitting = [way for way in ways if self.high / way[0] < lowest(way[0]) + lines - 1 + 1e-9]
        line, gap = min(fitting, default=max(ways))
        first = lowest(line)
        # A line's value is that of its second dot from the bottom.
        scale = Scale((first - 0.25) * line, (first + lines - 0.5) * line, self.dots)
        return scale, [n * line for n in range(first, first + lines) if n % gap == 0]

    def ticks(self, most: int, whole: bool) -> list[float]:
        """Round numbers within the range."""
        rough = self.high / max(most, 2) - self.low / max(most, 2)
        unit = 10.0 ** math.floor(math.log10(rough))
        step = max(next(unit * k for k in (1, 2, 5, 10) if unit * k >= rough), whole)
        first, last = math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9)
        return [k * step for k in range(first, last + 1)]


def curves(plot: Plot, panel: str, width: int, height: int) -> list[Content]:
    chart, every = plot.chart, list(plot.panels[panel].values())
    scatter = chart.kind == "scatter"  # its points don't tangle, and a marker tells them apart
    shown = every[-MAX_SERIES * (1 + scatter) :]
    solid = [series for series in shown if not series.dashed]
    banded = solid if chart.kind == "line" and len(solid) <= MAX_BANDS else []
    bands = {series.label: _band(series, width) for series in banded}
    ends = [end for band in bands.values() for _, *span in band for end in span]
    notes = [f"and {len(every) - len(shown)} more"] * (len(every) > len(shown))
    legend = [_key(plot, series) for series in shown]
    legend += [plain(note, MUTED) for note in notes + [plot.note] * bool(ends)]
    footer = flow(legend, width)[: max(1, height // 5)]
    rows = max(2, height - len(footer) - 3)

    values = [p.y for series in shown for p in series.by_x.values()]
    values += ends + [0, 1] * chart.rate
    y, levels = Scale.over(values, 4 * rows).ruled()
    y_ticks = {
        (y.dots - 1 - y(level)) // 4: _tick(level, chart.rate)
        for level in levels
        if not (chart.rate and level > max(values) + 1e-9)
    }
    margin = max(map(len, y_ticks.values()), default=0)
    canvas = Canvas(max(2, width - margin - 2), rows)

    xs = plot.xs(panel)
    named = any(isinstance(each, str) for each in xs)
    scale = Scale.over([0, len(xs) - 1] if named else xs, canvas.across)
    x = {each: scale(index if named else each) for index, each in enumerate(xs)}
    for series in shown:
        _draw(canvas, plot, series, x, y, bands.get(series.label, []))
    if named or (len(xs) <= 8 and chart.kind == "line" and not chart.steps):
        x_ticks = {x[each] // 2: each if named else _tick(each) for each in xs}
    else:
        whole = all(isinstance(each, int) for each in xs)
        ticks = scale.ticks(width // 10, whole)
        x_ticks = {scale(t) // 2: _tick(t, scatter and chart.rate) for t in ticks}

    lines = [plain(chart.y_label, MUTED)]
    for index, line in enumerate(canvas.lines()):
        label = cell(y_ticks.get(index, ""), margin, MUTED, right=True)
        lines.append(row(label, plain(" ┤" if index in y_ticks else " │", "$edge"), line, gap=""))
    axis = "".join("┬" if at in x_ticks else "─" for at in range(canvas.across // 2))
    lines.append(plain(" " * margin + " └" + axis, "$edge"))
    lines.append(plain(_ruler(x_ticks, margin + 2, width), MUTED))
    return [*lines, *_with_axis_name(footer, chart.x_label, width)]


def _with_axis_name(footer: list[Content], name: str, width: int) -> list[Content]:
    """The name stands at the right of the legend's first line, or above it."""
    label = plain(f"{name} →" * bool(name), MUTED)
    room = width - footer[0].cell_length - label.cell_length
    if room > 2:
        return [footer[0] + label.pad_left(room), *footer[1:]]
    return [label.pad_left(max(0, width - label.cell_length)), *footer]


def _tick(value: float, rate: bool = False) -> str:
    return number(value, True) if rate else f"{value:,.10g}"


def _ruler(ticks: dict[int, Any], margin: int, width: int) -> str:
    line = ""
    for at, label in sorted(ticks.items()):
        text = str(label)
        start = min(margin + at - (len(text) - 1) // 2, width - len(text))
        if start > len(line):
            line = line.ljust(start) + text
    return line


def _marker(series: Series) -> str:
    return "╌" if series.dashed else MARKERS[series.shade % len(MARKERS)]


def _key(plot: Plot, series: Series) -> Content:
    last = plain(number(series.points[-1].y, plot.chart.rate), "bold")
    label = plain(f"{series.label}:" * bool(series.label))
    return row(plain(_marker(series), ink(series)), *filter(None, [label, last]))


def _band(series: Series, width: int) -> Band:
    return [(p.x, *span) for p in spaced(series.points, width) if (span := p.interval)]


def _draw(
    canvas: Canvas, plot: Plot, series: Series, x: dict[Any, int], y: Scale, band: Band
) -> None:
    chart, points, bottom = plot.chart, series.points, canvas.down - 1
    ends = [(x[at] // 2, bottom - y(low), bottom - y(high)) for at, low, high in band]
    for (x0, low0, high0), (x1, low1, high1) in pairwise(ends + ends[-1:]):
        for at in range(x0, max(x1, x0 + 1)):
            share = 0 if chart.steps or x1 == x0 else (at - x0) / (x1 - x0)
            low, high = low0 + (low1 - low0) * share, high0 + (high1 - high0) * share
            canvas.tint(at, round(high), round(low), tint(series))
    if chart.kind == "line":
        last: tuple[int, int] | None = None
        for at, column in groupby(points, lambda point: x[point.x]):
            ys = [bottom - y(point.y) for point in column]
            if last:
                reached = at, last[1] if chart.steps else ys[0]
                canvas.line(last, reached, ink(series), series.dashed)
                ys.insert(0, reached[1])
            canvas.line((at, min(ys)), (at, max(ys)), ink(series), series.dashed)
            last = at, ys[-1]
    # A marker on the last point at least, so that colour isn't all that tells series apart.
    each = chart.kind == "scatter" or (len(points) <= FEW and not (chart.steps or series.dashed))
    for point in points if each else points[-1:]:
        canvas.mark((x[point.x], bottom - y(point.y)), _marker(series), ink(series))
