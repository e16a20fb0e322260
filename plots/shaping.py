"""From metric rows to the points of a chart. The terminal and matplotlib both draw from this."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from plots.charts import Chart, Views
from plots.stats import wilson
from plots.text import visible

Rows = Iterable[Mapping[str, Any]]

# Okabe and Ito's palette, which colour-blind readers can tell apart.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#999999", "#B8A000")
GREY, LEVEL = 6, "level"  # the shade, and the family, of a level that belongs to no one run
TABULAR = ("heatmap", "ranking")  # their series are rows, so each run takes a panel instead


@dataclass(frozen=True)
class Point:
    x: Any
    y: float
    n: int | None = None  # of a rate: how many cases it is over
    seeds: int | None = None  # of a mean: how many seeds it is over
    span: tuple[float, float] | None = None  # and the lowest and highest of them
    bounds: tuple[float, float] | None = None  # a 95% interval that was recorded with it

    @property
    def interval(self) -> tuple[float, float] | None:
        """The range of a mean's seeds, or a rate's 95% interval. `Plot.note` says which."""
        known = self.span or self.bounds
        return known or (wilson(self.y, self.n) if self.n and 0 <= self.y <= 1 else None)


@dataclass
class Series:
    label: str
    dashed: bool
    shade: int  # which colour; a dashed series shares that of the series it is a reference for
    by_x: dict[Any, Point] = field(default_factory=dict)
    family: str = ""  # what the series of one colour have in common

    @property
    def points(self) -> list[Point]:
        return [self.by_x[x] for x in ordered(self.by_x)]

    @property
    def colour(self) -> str:
        return PALETTE[self.shade % len(PALETTE)]


class Plot:
    """A chart with its points, by panel and series. Rows can be added as they arrive."""

    def __init__(self, chart: Chart, views: Views) -> None:
        self.chart, self.views = chart, views
        self.panels: dict[str, dict[str, Series]] = {}
        self.shades: dict[str, int] = {}  # by family
        self.caption = ""  # what its runs were measured under
        self._levels: dict[tuple[str, str], Point] = {}  # by run, and by label or heatmap's row

    def add(self, rows: Rows, run: str = "") -> bool:
        """Take the rows that belong here, and say whether any did. `run` names their series."""
        chart, changed = self.chart, False
        in_panel, in_series = (run, "") if chart.kind in TABULAR else ("", run)
        named = [dim for dim in chart.series if dim != "name" or not chart.dashed]
        naming = (*chart.panels, *chart.series)
        homes: dict[str, Series] = {}  # writing its labels would be most of a row's cost
        for row in rows:
            if row["name"] in chart.levels:
                of_row = chart.kind == "heatmap" and self._label("", chart.series, row["dims"])
                level = run, of_row or chart.levels[row["name"]]
                self._levels[level], changed = Point(0, row["value"], row["n"]), True
            if row["name"] not in chart.metrics or not math.isfinite(row["value"]):
                continue
            dims = {"step": row["step"], "name": chart.metrics[row["name"]], **row["dims"]}
            if chart.x not in dims:
                continue
            key = repr([dims.get(dim) for dim in naming])
            if key not in homes:
                homes[key] = self.series(
                    self._label(in_panel, chart.panels, dims),
                    self._label(in_series, chart.series, dims),
                    self._label(in_series, named, dims),
                    row["name"] in chart.dashed,
                )
            bounds = (dims["low"], dims["high"]) if "low" in dims and "high" in dims else None
            homes[key].by_x[dims[chart.x]] = Point(
                dims[chart.x], row["value"], row["n"], bounds=bounds
            )
            changed = True
        for panel in self.panels if changed else ():
            self._add_levels(panel)
        return changed

    def _add_levels(self, panel: str) -> None:
        levels = dict(self._levels)
        if self.chart.chance is not None and self.chart.kind == "line":
            levels["", "chance"] = Point(0, self.chart.chance)
        for (run, label), point in levels.items():
            if self.chart.kind != "heatmap":
                name, xs = visible(f"{run}, {label}" if run else label), self.xs(panel)
                series = self.series(panel, name, visible(run) or LEVEL, True)
                series.by_x = {x: replace(point, x=x) for x in xs}
            elif label in self.panels[panel] and panel.startswith(visible(run)):
                self.panels[panel][label].by_x[0] = point

    def series(self, panel: str, label: str, family: str, dashed: bool) -> Series:
        """The series of this name, which is made if it is new."""
        several = self.panels.setdefault(panel, {})
        if label not in several:
            grey = dashed and family == LEVEL
            shade = GREY if grey else self.shades.setdefault(family, len(self.shades))
            several[label] = Series(label, dashed, shade, family=family)
        return several[label]

    def xs(self, panel: str) -> list[Any]:
        return ordered({x: None for series in self.panels[panel].values() for x in series.by_x})

    def points(self) -> list[Point]:
        return [
            p for panel in self.panels.values() for s in panel.values() for p in s.by_x.values()
        ]

    def ranking(self, panel: str, columns: int) -> dict[Any, list[tuple[str, float]]]:
        """At up to `columns` evenly spaced x, each series' label and value, the highest first."""
        several = self.panels[panel].values()
        return {
            x: sorted(((s.label, s.by_x[x].y) for s in several if x in s.by_x), key=lambda c: -c[1])
            for x in spaced(self.xs(panel), columns)
        }

    @property
    def note(self) -> str:
        """What the bands and whiskers are, in words."""
        points, drawn = self.points(), self.chart.kind not in TABULAR
        notes = []
        if seeds := {point.seeds for point in points if point.seeds}:
            count = f"{min(seeds)} to {max(seeds)}" if len(seeds) > 1 else str(max(seeds))
            notes.append(f"Mean of {count} seeds" + ", with their lowest and highest" * drawn)
        if drawn and (single := [point for point in points if point.interval and not point.seeds]):
            method = "" if single[0].bounds else "Wilson "
            notes.append(f"{'single runs with' if notes else 'With'} 95% {method}intervals")
        return "; ".join(notes)

    def table(self) -> list[dict[str, Any]]:
        """The numbers behind the picture."""
        return [
            {"panel": title, "series": series.label, "x": point.x, "y": point.y}
            | dict(zip(("low", "high"), point.interval or (None, None), strict=True))
            | {"n": point.n, "seeds": point.seeds}
            for title, panel in self.panels.items()
            for series in panel.values()
            for point in series.points
        ]

    def _label(self, first: str, names: Iterable[str], dims: Mapping[str, Any]) -> str:
        parts = [self.views.dims.get(n, "{}").format(dims[n]) for n in names if n in dims]
        return visible(", ".join(filter(None, [first, *parts])))


def ordered(xs: Mapping[Any, Any]) -> list[Any]:
    """Numbers ascending. Anything else in the order in which it was recorded."""
    return list(xs) if any(isinstance(x, str) for x in xs) else sorted(xs)


def spaced[Item](items: Sequence[Item], count: int) -> list[Item]:
    """Up to `count` of the items, evenly spaced, with the first and the last among them."""
    if len(items) <= count:
        return list(items)
    last = len(items) - 1
    return [items[last - round(i * last / max(1, count - 1))] for i in reversed(range(count))]


def shape(views: Views, runs: Mapping[str, Rows]) -> list[Plot]:
    """The charts that have data. With several runs, each run is a series of its own."""
    plots = [Plot(chart, views) for chart in views.charts]
    for name, metrics in runs.items():
        rows = list(metrics)
        for plot in plots:
            plot.add(rows, name if len(runs) > 1 else "")
    return [plot for plot in plots if plot.panels]
