"""Line and scatter charts, with their bands, axes and legend."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any

from textual.content import Content

from plots.shaping import Plot, Series
from plots.text import number
from workbench.tui.charts.canvas import Canvas
from workbench.tui.text import MUTED, cell, flow, plain, row

MAX_SERIES = 8  # the latest ones; a terminal can't tell more apart
MAX_BANDS = 4
FEW = 12  # points, up to which each has a marker
MARKERS = "●■▲◆▼✚★✖"


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    dots: int

    @classmethod
    def over(cls, values: Sequence[float], dots: int) -> "Scale":
        low, high = min(values), max(values)
        room = 0 if high - low > abs(low) * 1e-9 + 1e-300 else abs(low) / 10 or 1
        return cls(low - room, high + room, dots)

    def __call__(self, value: float) -> int:
        share = (value / 2 - self.low / 2) / (self.high / 2 - self.low / 2)  # halves can't overflow
        return round(min(max(share, 0), 1) * (self.dots - 1))

    def ticks(self, most: int, whole: bool = False) -> list[float]:
        """Round numbers within the range."""
        rough = self.high / max(most, 2) - self.low / max(most, 2)
        unit = 10.0 ** math.floor(math.log10(rough))
        step = max(next(unit * k for k in (1, 2, 5, 10) if unit * k >= rough), whole)
        first, last = math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9)
        return [k * step for k in range(first, last + 1)]


def curves(plot: Plot, panel: str, width: int, height: int) -> list[Content]:
    chart, every = plot.chart, list(plot.panels[panel].values())
    shown = every[-MAX_SERIES:]
    solid = [series for series in shown if not series.dashed]
    banded = solid if chart.kind == "line" and len(solid) <= MAX_BANDS else []
    spans = [span for series in banded for p in series.by_x.values() if (span := p.interval)]
    notes = [f"and {len(every) - len(shown)} more"] * (len(every) > len(shown))
    legend = [_key(plot, series) for series in shown]
    legend += [plain(note, MUTED) for note in notes + [plot.note] * bool(spans)]
    footer = flow(legend, width)[: max(1, height // 5)]
    rows = max(2, height - len(footer) - 3)

    values = [p.y for series in shown for p in series.by_x.values()]
    values += [end for span in spans for end in span] + [0, 1] * chart.rate
    y = Scale.over(values, 4 * rows)
    y_ticks = {(y.dots - 1 - y(t)) // 4: _tick(t, chart.rate) for t in y.ticks(min(rows // 2, 7))}
    margin = max(map(len, y_ticks.values()), default=0)
    canvas = Canvas(max(2, width - margin - 2), rows)

    xs = plot.xs(panel)
    named = any(isinstance(each, str) for each in xs)
    scale = Scale.over([0, len(xs) - 1] if named else xs, canvas.across)
    x = {each: scale(index if named else each) for index, each in enumerate(xs)}
    for series in shown:
        _draw(canvas, plot, series, x, y, series in banded)
    if named or (len(xs) <= 8 and chart.kind == "line" and not chart.steps):
        x_ticks = {x[each] // 2: each if named else _tick(each) for each in xs}
    else:
        whole = all(isinstance(each, int) for each in xs)
        x_ticks = {scale(t) // 2: _tick(t) for t in scale.ticks(width // 10, whole)}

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
    return row(plain(_marker(series), series.colour), *filter(None, [plain(series.label), last]))


def _draw(
    canvas: Canvas, plot: Plot, series: Series, x: dict[Any, int], y: Scale, band: bool
) -> None:
    chart, points, bottom = plot.chart, series.points, canvas.down - 1
    ends = [(x[p.x], *p.interval) for p in points if p.interval] if band else []
    for (x0, low0, high0), (x1, low1, high1) in pairwise(ends + ends[-1:]):
        for at in range(x0, x1 + 1):
            share = 0 if chart.steps or x1 == x0 else (at - x0) / (x1 - x0)
            low, high = low0 + (low1 - low0) * share, high0 + (high1 - high0) * share
            canvas.tint(at, bottom - y(high), bottom - y(low), f"on {series.colour} 18%")
    if chart.kind == "line":
        # However many points share a column of dots, four of them decide how it looks.
        dots = []
        for at, column in groupby(points, lambda point: x[point.x]):
            ys = [point.y for point in column]
            dots += [(at, bottom - y(v)) for v in dict.fromkeys([ys[0], min(ys), max(ys)])]
            dots += [(at, bottom - y(ys[-1]))] * (len(ys) > 1)
        for start, end in pairwise(dots):
            path = [start, (end[0], start[1]), end] if chart.steps else [start, end]
            for leg in pairwise(path):
                canvas.line(*leg, series.colour, series.dashed)
    # A marker on the last point at least, so that colour isn't all that tells series apart.
    each = chart.kind == "scatter" or (len(points) <= FEW and not (chart.steps or series.dashed))
    for point in points if each else points[-1:]:
        canvas.mark((x[point.x], bottom - y(point.y)), _marker(series), series.colour)
