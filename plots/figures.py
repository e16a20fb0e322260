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
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from plots import fonts, marks
from plots.layout import DEFAULT, Layout
from plots.marks import GRID, INK, MUTED, PAPER
from plots.shaping import TABULAR, Plot

MAX_LEGEND = 16
MAX_PANELS = 24
MIN_PANEL = 1.4  # inches
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a `$` in a label is a dollar sign
    "figure.titlesize": "large",
    "figure.titleweight": "bold",
    "axes.titlesize": "medium",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": GRID,
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
    "legend.borderaxespad": 0,
    "pdf.fonttype": 42,  # venues refuse Type 3 fonts
    "svg.hashsalt": "workbench",
    **dict.fromkeys(["text.color", "axes.labelcolor", "axes.edgecolor"], INK),
    **dict.fromkeys(["xtick.color", "ytick.color"], INK),
    **dict.fromkeys(["figure.facecolor", "axes.facecolor"], PAPER),
}
# Without dates, the same data give the same bytes.
METADATA: dict[str, Any] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
_drawing = threading.Lock()  # matplotlib's settings belong to the whole process


def render(plot: Plot, format: str, layout: Layout = DEFAULT) -> bytes:
    names = (f"{row['panel']}{row['series']}{row['x']}" for row in plot.table())
    text = f"{plot.chart}{plot.caption}{''.join(names)}"
    return saved(lambda: _figure(plot, layout), format, layout, text)


def saved(draw: Callable[[], Figure], format: str, layout: Layout, text: str) -> bytes:
    """The figure that `draw` makes, in our style, as a file's bytes. `text` decides its fonts."""
    with _drawing, warnings.catch_warnings():
        own = {"font.size": layout.font_size, "font.family": fonts.families(text)}
        with matplotlib.style.context(["default", STYLE, own]):
            warnings.filterwarnings("ignore", "Glyph .* missing")
            out, dpi = io.BytesIO(), 300 if layout.width else 200
            draw().savefig(out, format=format, dpi=dpi, metadata=METADATA[format])
    return out.getvalue()


def _figure(plot: Plot, layout: Layout) -> Figure:
    chart, titles, scale = plot.chart, list(plot.panels)[:MAX_PANELS], layout.scale
    columns = _columns(plot, titles)
    if layout.width:
        room = layout.width / scale - 0.6 - 0.7 * (chart.kind == "heatmap")
        columns = max(1, min(columns, int(room / MIN_PANEL)))
    rows = math.ceil(len(titles) / columns)
    width, height = _panel_size(plot, titles, columns)  # at the usual size of text
    if layout.width:
        width = (layout.width / scale - 0.8) / columns
        height = height if chart.kind == "ranking" else min(height, max(1.6, 0.72 * width))
    if chart.kind == "heatmap":
        height = min(height, 0.6 + 0.35 * max(len(plot.panels[title]) for title in titles))
    size = (0.8 + width * columns) * scale, (0.5 + 0.3 * layout.title + height * rows) * scale
    figure = Figure(figsize=size, layout="constrained")
    if layout.title:
        figure.suptitle(_wrap(chart.title, int(size[0] / scale * 10)))
    grid = figure.subplots(rows, columns, squeeze=False, sharey=_share_y(plot, titles))
    for spare in grid.flat[len(titles) :]:
        spare.remove()
    for index, (axes, title) in enumerate(zip(grid.flat, titles, strict=False)):
        axes.set_title(_wrap(title, int(width * 13)))
        if index + columns >= len(titles):
            axes.set_xlabel(_wrap(chart.x_label, int(width * 14.5)))
        if index % columns == 0:
            label = chart.series_label if chart.kind == "heatmap" else chart.y_label
            axes.set_ylabel(_wrap(label, max(10, int(height * 14))))
        marks.DRAW[chart.kind](axes, plot, title)
    if chart.kind == "heatmap":
        ticks = PercentFormatter(1) if chart.rate else None
        bar = figure.colorbar(grid[0, 0].images[0], ax=figure.axes, format=ticks, aspect=30)
        bar.set_label(chart.y_label)
        bar.outline.set_visible(False)
    named = _named(figure)
    notes = [plot.caption, plot.note]
    if len(plot.panels) > MAX_PANELS:
        notes.append(f"The first {MAX_PANELS} of {len(plot.panels)} panels: the CSV has all")
    if len(named) > MAX_LEGEND:
        notes.append(f"{len(named)} series: the CSV names them")
    footer = ". ".join(filter(None, notes)) * layout.footer
    _add_below(figure, named if len(named) <= MAX_LEGEND else {}, footer, scale)
    return figure


def _wrap(text: str, width: int) -> str:
    """In lines of about one length, so that no last word stands alone."""
    width = max(width, 4)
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


def _named(figure: Figure) -> dict[str, Artist]:
    """A mark of each series. Their names were their ids, which an SVG must not get."""
    marked = (artist for axes in figure.axes for artist in (*axes.patches, *axes.lines))
    named: dict[str, Artist] = {str(each.get_gid()): each for each in marked if each.get_gid()}
    for artist in figure.findobj():
        artist.set_gid(None)
    return named


def _add_below(figure: Figure, named: dict[str, Artist], footer: str, scale: float) -> None:
    """The legend and the footer add to the figure's height, and take none of its width."""
    width, height = figure.get_size_inches()
    inches, room, below = figure.dpi_scale_trans, int(width / scale * 14), 0.04
    if footer:
        text = textwrap.fill(footer, int(room * 1.15))
        style: dict[str, Any] = {"size": "small", "color": MUTED, "va": "bottom"}
        drawn = figure.text(0.05, below, text, transform=inches, **style)
        below += drawn.get_window_extent().height / figure.dpi + 0.04
    labels = [textwrap.fill(name, room - 8, max_lines=3, placeholder="…") for name in named]
    longest = max((len(line) for label in labels for line in label.split("\n")), default=0)
    for columns in range(min(len(named), 1 + room // (longest + 4)), 0, -1):
        place: dict[str, Any] = {"bbox_to_anchor": (width / 2, below), "bbox_transform": inches}
        even = math.ceil(len(named) / math.ceil(len(named) / columns))
        legend = figure.legend(named.values(), labels, loc="lower center", ncols=even, **place)
        extent = legend.get_window_extent()
        if extent.width <= width * figure.dpi or columns == 1:
            below += extent.height / figure.dpi
            break
        legend.remove()
    below += 0.05
    figure.set_size_inches(width, height + below)
    share = below / (height + below)
    figure.set_layout_engine("constrained", rect=(0, share, 1, 1 - share))
