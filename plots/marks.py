"""Drawing one panel of each kind of chart."""

import textwrap
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator, NullFormatter, PercentFormatter
from matplotlib.transforms import offset_copy

from plots.shaping import PALETTE, Plot, Series, spaced
from plots.text import clip, number, visible

# Nothing else has these colours, so the report can exchange them for dark ones.
INK, MUTED, GRID, PAPER = "#1c1f24", "#646b75", "#e4e6e9", "#ffffff"
MARKERS = "osD^vP*X"
RANKING_COLUMNS = 6
RATE_TOPS = (0.2, 0.4, 0.6, 1)  # a rate's axis runs from 0 to the first of these that holds it
LOGARITHMIC = 1000  # values that differ by more than this factor get such an axis


def _errors(series: Series) -> Any:
    """(2, points): how far each interval reaches below and above. None if no point has one."""
    spans = [(p.y, p.interval or (p.y, p.y)) for p in series.points]
    reach = np.clip([[y - low for y, (low, _) in spans], [up - y for y, (_, up) in spans]], 0, None)
    return reach if reach.any() else None


def _value_axis(axes: Axes, plot: Plot) -> None:
    axes.grid(axis="y")
    values = [point.y for point in plot.points()]
    if plot.chart.rate:
        highest = max(max(point.interval or [point.y]) for point in plot.points())
        top = next((top for top in RATE_TOPS if 0 < highest <= top), 1)
        low, high = (0, 1.1) if plot.chart.kind == "bar" else (-0.03, 1.03)
        axes.set_ylim(low * top, high * top)
        axes.set_yticks(np.linspace(0, top, 5))
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    elif plot.chart.kind == "line" and 0 < min(values) < max(values) / LOGARITHMIC:
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter(lambda value, _: number(value))
        axes.yaxis.set_minor_formatter(NullFormatter())


def _lines(axes: Axes, plot: Plot, panel: str) -> None:
    chart, all_x, several = plot.chart, plot.xs(panel), plot.panels[panel].values()
    scatter = chart.kind == "scatter"
    solid = [series for series in several if not series.dashed]
    for series in several:
        x, y = [p.x for p in series.points], np.array([p.y for p in series.points])
        few = scatter or (len(x) <= 12 and not chart.steps) or len(x) == 1
        style: dict[str, Any] = {"marker": "_" if len(x) == 1 else "", "markersize": 14}
        if not series.dashed and (few or 1 < len(several) <= 16):
            # Shapes tell the series apart in grey too.
            shape = MARKERS[(series.shade + series.shade // len(PALETTE)) % len(MARKERS)]
            every = None if few else (0.03 * (series.shade % 6), 0.2)
            style = {"marker": shape, "markersize": 4.5 if few else 3.5, "markevery": every}
        (line,) = axes.plot(
            x,
            y,
            color=series.colour,
            gid=series.label,
            linestyle="none" if scatter else "--" if series.dashed else "-",
            linewidth=1.5 if len(x) * len(several) < 1000 else 1,
            drawstyle="steps-post" if chart.steps else "default",
            **style,
        )
        if series.dashed or (errors := _errors(series)) is None:
            continue
        if few and (len(x) == 1 or not series.points[0].seeds):
            marks = axes.errorbar(x, y, errors, fmt="none", c=series.colour, alpha=0.5, capsize=2)
            if (
                not scatter and len(solid) <= 6
            ):  # side by side, or equal rates would hide each other
                shift = 3 * (solid.index(series) - (len(solid) - 1) / 2)
                moved = offset_copy(axes.transData, axes.get_figure(root=True), shift, 0, "points")
                for artist in (line, *marks.get_children()):
                    artist.set_transform(moved)
        else:
            step: Any = "post" if chart.steps else None
            low, high = y - errors[0], y + errors[1]
            axes.fill_between(x, low, high, color=series.colour, alpha=0.16, step=step, lw=0)
    _value_axis(axes, plot)
    if any(isinstance(x, str) for x in all_x):
        return
    if scatter and chart.rate:
        axes.xaxis.set_major_formatter(lambda value, _: number(round(value, 9), rate=True))
    if len(all_x) <= 8 and not (chart.steps or scatter or _crowded(all_x)):
        axes.set_xticks(all_x)
    else:
        whole = all(float(x).is_integer() for x in all_x)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=whole, steps=[1, 2, 5, 10]))


def _crowded(xs: list[Any]) -> bool:
    return len(xs) > 1 and bool(np.diff(xs).min() < (xs[-1] - xs[0]) / 16)


def _characters(axes: Axes) -> float:
    """About how many fit across a panel."""
    inches = axes.get_position().width * axes.figure.bbox.width / axes.figure.dpi
    return float(inches * 126 / rcParams["font.size"])


def _bars(axes: Axes, plot: Plot, panel: str) -> None:
    xs, several = plot.xs(panel), list(plot.panels[panel].values())
    # Only the series that have a bar at an x share its room, so that its label is under them.
    present = {x: [series for series in several if x in series.by_x] for x in xs}
    abreast = max(map(len, present.values()))
    width, labelled = 0.8 / abreast, len(xs) * abreast <= 32
    room = int(_characters(axes) / len(xs))
    for series in several:
        at = [
            xs.index(p.x) + (present[p.x].index(series) - (len(present[p.x]) - 1) / 2) * width
            for p in series.points
        ]
        heights, errors = [point.y for point in series.points], _errors(series)
        style = {"ecolor": INK, "elinewidth": 0.8, "capsize": 2.5, "capthick": 0.8}
        bars = axes.bar(at, heights, width * 0.92, color=series.colour, yerr=errors, error_kw=style)
        bars[0].set_gid(series.label)
        if labelled:
            _label_bars(axes, series, at, plot.chart.rate, upright=room * width < 5)
    if plot.chart.chance is not None:
        axes.axhline(plot.chart.chance, color=MUTED, linestyle="--", linewidth=1, gid="chance")
    axes.set_xlim(-0.6 - (len(xs) == 1) / 2, len(xs) - 0.4 + (len(xs) == 1) / 2)
    axes.margins(y=0.2)
    names = [clip(visible(x), 60) for x in xs]
    if max((len(word) for name in names for word in name.split()), default=0) <= room:
        axes.set_xticks(range(len(xs)), [textwrap.fill(name, max(room, 1)) for name in names])
    else:
        names = (
            [clip(name, 32) for name in names] if len({n[:31] for n in names}) == len(xs) else names
        )
        axes.set_xticks(range(len(xs)), names, rotation=35, ha="right", rotation_mode="anchor")
    axes.tick_params(axis="x", length=0)
    _value_axis(axes, plot)


def _label_bars(axes: Axes, series: Series, at: list[float], rate: bool, upright: bool) -> None:
    """Above each bar, and clear of its whisker."""
    for x, point in zip(at, series.points, strict=True):
        low, high = point.interval or (point.y, point.y)
        whole = rate and 0.1 <= point.y <= 0.99
        axes.annotate(
            f"{point.y:.0%}" if whole else number(round(point.y, 3) or point.y, rate),
            (x, high if point.y >= 0 else low),
            xytext=(0, 2 if point.y >= 0 else -2),
            textcoords="offset points",
            ha="center",
            va="bottom" if point.y >= 0 else "top",
            rotation=90 * upright,
            size="small",
            annotation_clip=False,
        )


def _heatmap(axes: Axes, plot: Plot, panel: str) -> None:
    xs, rows = plot.xs(panel), list(plot.panels[panel].values())
    values = np.array([[row.by_x[x].y if x in row.by_x else np.nan for x in xs] for row in rows])
    every = [0, 1] if plot.chart.rate else [point.y for point in plot.points()]
    low, high = min(every), max(every)
    axes.imshow(values, cmap="cividis", vmin=low, vmax=high, origin="lower", aspect="auto")
    across, up = spaced(range(len(xs)), 10), spaced(range(len(rows)), 14)
    axes.set_xticks(across, [visible(xs[index]) for index in across])
    axes.set_yticks(up, [clip(rows[index].label, 24) for index in up])
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    room = _characters(axes) * 0.8 / len(xs)  # the colour bar takes the rest
    for (row, column), value in np.ndenumerate(values):
        if np.isfinite(value) and room >= (3 if plot.chart.rate else 6) and len(rows) <= 14:
            ink = "black" if value > 0.45 * low + 0.55 * high else "#fafafa"
            label = number(value, plot.chart.rate) if room >= 6 else f"{value * 100:.0f}"
            axes.text(column, row, label, ha="center", va="center", color=ink, size="small")


def ranks(plot: Plot, panel: str) -> int:
    """How many rows a ranking's picture has."""
    longest = max(map(len, plot.ranking(panel, RANKING_COLUMNS).values()))
    return min(longest, 10 if len(plot.panels) == 1 else 5)


def shade_cell(axes: Axes, column: int, row: int, strength: float) -> None:
    cell = Rectangle((column + 0.02, row + 0.04), 0.96, 0.92, color=PALETTE[5], lw=0)
    axes.add_patch(cell).set_alpha(0.55 * strength)


def _ranking(axes: Axes, plot: Plot, panel: str) -> None:
    fitting = max(2, min(RANKING_COLUMNS, int(_characters(axes) / 13)))
    columns, depth = plot.ranking(panel, fitting), ranks(plot, panel)
    top = max(1 if plot.chart.rate else 0, *(abs(point.y) for point in plot.points())) or 1
    room = int(_characters(axes) * 1.2 / len(columns))  # in a cell
    for column, (x, ranked) in enumerate(columns.items()):
        heading = (
            f"{plot.chart.x_label} {visible(x)}" if len(plot.chart.x_label) < 13 else visible(x)
        )
        axes.text(
            column + 0.5, -0.55, heading, ha="center", va="center", weight="bold", size="small"
        )
        for row, (label, value) in enumerate(ranked[:depth]):
            shade_cell(axes, column, row, (abs(value) / top) ** 0.5)
            written = number(value) if abs(value) >= 1e-3 else f"{value:.1e}".replace("e-0", "e-")
            style: dict[str, Any] = {"y": row + 0.55, "va": "center"}
            axes.text(
                column + 0.06, s=clip(label, max(4, room - len(written))), size="small", **style
            )
            axes.text(column + 0.94, s=written, ha="right", size="small", **style)
    axes.hlines([-1.05, -0.05, depth + 0.05], 0, len(columns), INK, lw=[0.9, 0.5, 0.9])
    axes.set(xlim=(0, len(columns)), ylim=(depth + 0.1, -1.1), xticks=[], ylabel="Rank")
    axes.set_yticks(
        np.arange(depth) + 0.5, map(str, range(1, depth + 1)), color=MUTED, size="small"
    )
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    if axes.get_xlabel():
        by = "" if len(plot.chart.x_label) < 13 else f". Columns: {plot.chart.x_label}"
        axes.set_xlabel(
            f"Numbers and shading: {plot.chart.y_label.lower()}{by}", color=MUTED, size="small"
        )


DRAW = {"line": _lines, "scatter": _lines, "bar": _bars, "heatmap": _heatmap, "ranking": _ranking}
