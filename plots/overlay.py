"""Several runs on one chart, with those that differ only in seed drawn as their mean."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from plots.charts import Chart, Views
from plots.shaping import PALETTE, Plot, Point, Series, ordered
from plots.text import visible

Metrics = Sequence[Mapping[str, Any]]
Arms = Mapping[str, Mapping[str, Metrics]]  # by the name of a setting: each seed's name and rows

MAX_PANELS = 12
# A scatter's seeds share no x, and what one seed's ranking leaves out has no value to average.
NEVER_AVERAGED = ("scatter", "ranking")


def overlay(
    views: Views, arms: Arms, each_seed: bool = False, summaries: Sequence[Mapping[str, Any]] = ()
) -> list[Plot]:
    """The charts that have data, with a series for each arm, or else for each of its seeds."""
    apart = {name: {name: rows} for seeds in arms.values() for name, rows in seeds.items()}
    plots = []
    for chart in views.charts:
        own = apart if each_seed or chart.kind in NEVER_AVERAGED else arms
        plot = _overlay(chart, views, own)
        if plot.panels:
            plots.append(_uncrowded(plot, own))
            plots[-1].caption = views.caption(summaries)
    return plots


def _uncrowded(plot: Plot, arms: Arms) -> Plot:
    """Where runs times series would tangle, each of the chart's own series takes a panel."""
    chart = plot.chart
    kept = tuple(dim for dim in chart.series if dim == "name" and chart.dashed)
    moved = tuple(dim for dim in chart.series if dim not in kept)
    colours = max(
        len({s.shade for s in panel.values() if not s.dashed}) for panel in plot.panels.values()
    )
    crowded = chart.kind in ("line", "bar") and colours > len(PALETTE) // 2
    if not (crowded and moved and len(arms) > 1):
        return plot
    split = _overlay(replace(chart, series=kept, panels=chart.panels + moved), plot.views, arms)
    return split if len(split.panels) <= MAX_PANELS else plot


def _overlay(chart: Chart, views: Views, arms: Arms) -> Plot:
    plot = Plot(chart, views)
    if not chart.series and len(arms) > 1:  # a run keeps its colour where another has no data
        plot.shades = {visible(name): index for index, name in enumerate(arms)}
    for name, seeds in arms.items():
        alike: dict[tuple[str, str], list[Series]] = {}
        for rows in seeds.values():
            one = Plot(chart, views)
            one.add(rows, name if len(arms) > 1 else "")
            for title, panel in one.panels.items():
                for label, series in panel.items():
                    alike.setdefault((title, label), []).append(series)
        for (title, label), (first, *others) in alike.items():
            merged = plot.series(title, label, first.family, first.dashed)
            merged.by_x = _mean([first, *others], chart.steps) if len(seeds) > 1 else first.by_x
    return plot


def _mean(seeds: Sequence[Series], holds: bool) -> dict[Any, Point]:
    """At each x, over the seeds that have a value there. If values hold, a seed's last counts."""
    means: dict[Any, Point] = {}
    known: dict[int, float] = {}
    for x in ordered({x: None for series in seeds for x in series.by_x}):
        here = {index: s.by_x[x].y for index, s in enumerate(seeds) if x in s.by_x}
        known = known | here if holds else here
        values = known.values()
        means[x] = Point(x, fmean(values), seeds=len(values), span=(min(values), max(values)))
    return means
