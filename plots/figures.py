"""A shaped chart as a matplotlib figure. pyplot isn't used, so a user's own figures are safe."""

import io
import math
import textwrap
import threading
import warnings
from collections import Counter
from collections.abc import Callable
from statistics import median_low
from typing import Any

import matplotlib
import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from plots import marks
from plots.marks import GRID, INK, MUTED, PAPER
from plots.shaping import TABULAR, Plot

MAX_LEGEND = 16
MAX_PANELS = 24
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a `$` in a label is a dollar sign
    "font.size": 9,
    "figure.titlesize": 10.5,
    "figure.titleweight": "bold",
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": GRID,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "pdf.fonttype": 42,  # venues refuse Type 3 fonts
    "svg.hashsalt": "workbench",
    **dict.fromkeys(["text.color", "axes.labelcolor", "axes.edgecolor"], INK),
    **dict.fromkeys(["xtick.color", "ytick.color"], INK),
    **dict.fromkeys(["figure.facecolor", "axes.facecolor"], PAPER),
}
# Without dates, the same data give the same bytes.
METADATA: dict[str, Any] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
_drawing = threading.Lock()  # matplotlib's settings belong to the whole process


def render(plot: Plot, format: str) -> bytes:
    return saved(lambda: _figure(plot), format)


def saved(draw: Callable[[], Figure], format: str) -> bytes:
    """The figure that `draw` makes, in our style, as a file's bytes."""
    with _drawing, matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        out = io.BytesIO()
        draw().savefig(out, format=format, dpi=200, metadata=METADATA[format])
    return out.getvalue()


def _figure(plot: Plot) -> Figure:
    chart, titles = plot.chart, list(plot.panels)[:MAX_PANELS]
    columns = _columns(plot, titles)
    rows = math.ceil(len(titles) / columns)
    width, height = _panel_size(plot, titles, columns)
    figure = Figure(figsize=(0.8 + width * columns, 0.8 + height * rows), layout="constrained")
    figure.suptitle(_wrap(chart.title, int(figure.get_figwidth() * 10.5)))
    grid = figure.subplots(rows, columns, squeeze=False, sharey=_share_y(plot, titles))
    for spare in grid.flat[len(titles) :]:
        spare.remove()
    for index, (axes, title) in enumerate(zip(grid.flat, titles, strict=False)):
        axes.set_title(_wrap(title, int(width * 13)))
        if index + columns >= len(titles):
            axes.set_xlabel(_wrap(chart.x_label, int(width * 14.5)))
        if index % columns == 0:
            label = chart.series_label if chart.kind == "heatmap" else chart.y_label
            axes.set_ylabel(_wrap(label, int(height * 14)))
        marks.DRAW[chart.kind](axes, plot, title)
    if chart.kind == "heatmap":
        ticks = PercentFormatter(1) if chart.rate else None
        scale = figure.colorbar(grid[0, 0].images[0], ax=figure.axes, format=ticks, aspect=30)
        scale.set_label(chart.y_label)
        scale.outline.set_visible(False)
    notes = [plot.caption, plot.note]
    if len(plot.panels) > MAX_PANELS:
        notes.append(f"The first {MAX_PANELS} of {len(plot.panels)} panels: the CSV has all")
    if chart.kind not in TABULAR:
        notes.append(_legend(figure, figure.axes))
    if note := ". ".join(filter(None, notes)):
        note = textwrap.fill(note, int(figure.get_figwidth() * 16))
        figure.supxlabel(note, fontsize=7.5, color=MUTED, x=0.01, ha="left")
    return figure


def _wrap(text: str, width: int) -> str:
    """In lines of about one length, so that no last word stands alone."""
    lines = len(textwrap.wrap(text, width))
    tries = (textwrap.wrap(text, w, break_long_words=w == width) for w in range(1, width + 1))
    return "\n".join(next(t for t in tries if len(t) <= lines and all(len(x) <= width for x in t)))


def _columns(plot: Plot, titles: list[str]) -> int:
    if plot.chart.kind == "ranking":
        return 1
    # Panels that begin alike, such as one perturbation at each q, share a row.
    alike = Counter(title.split(",")[0] for title in titles).most_common(1)[0][1]
    if 1 < alike < len(titles):
        return min(alike, 4)
    return 2 if len(titles) == 4 else min(len(titles), 3)


def _panel_size(plot: Plot, titles: list[str], columns: int) -> tuple[float, float]:
    """In inches. One panel suits a page's column, and a row of them its full width."""
    if plot.chart.kind == "ranking":
        return 6.8, 0.22 * (1 + max(marks.ranks(plot, title) for title in titles)) + 0.2
    if plot.chart.kind == "bar":
        bars = max(len(plot.xs(title)) * len(plot.panels[title]) for title in titles)
        return min(max(4.0 if columns == 1 else 2.6, 0.46 * bars), 12 / columns), 2.6
    return (4.2, 2.7) if len(titles) == 1 else (2.9 if columns == 2 else 2.4, 2.2)


def _share_y(plot: Plot, titles: list[str]) -> bool:
    """Panels share a scale, unless that would flatten half of them."""
    if plot.chart.kind in TABULAR or plot.chart.rate:
        return plot.chart.kind not in TABULAR
    tops = [
        max(abs(point.y) for series in plot.panels[title].values() for point in series.points)
        for title in titles
    ]
    return max(tops) <= 8 * median_low([*filter(None, tops)] or [0])


def _legend(figure: Figure, panels: list[Axes]) -> str:
    """Widens the figure by the legend, so that long names squeeze no panel. Returns any note."""
    named = {
        str(artist.get_gid()): artist
        for axes in panels
        for artist in (*axes.lines, *axes.patches)
        if artist.get_gid()
    }
    if 0 < len(named) <= MAX_LEGEND:
        labels = [textwrap.fill(name, 32, max_lines=4, placeholder="…") for name in named]
        legend = figure.legend(list(named.values()), labels, loc="outside right center")
        width, height = (pixels / figure.dpi for pixels in legend.get_window_extent().size)
        figure.set_size_inches(
            figure.get_figwidth() + width, max(figure.get_figheight(), height + 1)
        )
    for artist in figure.findobj():
        artist.set_gid(None)
    return f"{len(named)} series: the CSV names them" if len(named) > MAX_LEGEND else ""
