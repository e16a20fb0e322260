"""The charts that are rows of text: bars, heatmaps and rankings."""

from itertools import zip_longest

from rich.cells import cell_len
from textual.content import Content

from plots.shaping import Plot, Point, spaced
from plots.text import number
from workbench.tui.text import MUTED, bar, cell, plain, row
from workbench.tui.themes import ink

SHADES = ("#00224e", "#35456c", "#666970", "#948e77", "#c8b866", "#fee838")  # cividis


def _fit(lines: list[Content], height: int) -> list[Content]:
    if len(lines) <= height:
        return lines
    return [*lines[: height - 1], plain(f"and {len(lines) - height + 1} more", MUTED)]


def _interval(point: Point, rate: bool) -> str:
    if not (span := point.interval):
        return ""
    over = f"{point.seeds} seeds" if point.seeds else f"n = {point.n}"
    return f"{number(span[0], rate).rstrip('%')}–{number(span[1], rate)}, {over}"


def bars(plot: Plot, panel: str, width: int, height: int) -> list[Content]:
    rate, several = plot.chart.rate, plot.panels[panel].values()
    axis = f"{plot.chart.x_label.lower()} " * (plot.chart.kind == "line")
    named = [
        (" · ".join(filter(None, [f"{axis}{x}", series.label])), ink(series), series.by_x[x])
        for x in plot.xs(panel)
        for series in several
        if x in series.by_x
    ]
    top = 1 if rate else max(abs(point.y) for _, _, point in named) or 1
    names = min(width * 2 // 5, max(cell_len(name) for name, _, _ in named))
    after = max(len(_interval(point, rate)) for _, _, point in named)
    length = max(8, min(48, width - names - after - 11))
    lines = [
        row(
            cell(name, names),
            bar(abs(point.y) / top, length, colour),
            cell(number(point.y, rate), 7, "bold", right=True),
            plain(f" {_interval(point, rate)}", MUTED),
        )
        for name, colour, point in named
    ]
    if 2 * len(lines) <= height:
        return [each for line in lines for each in (Content(), line)]
    return _fit(lines, height)


def heatmap(plot: Plot, panel: str, width: int, height: int) -> list[Content]:
    chart, rows = plot.chart, list(plot.panels[panel].values())
    margin = min(16, max(cell_len(each.label) for each in rows)) + 2
    xs = spaced(plot.xs(panel), max(1, (width - margin) // 8))
    wide = min(12, (width - margin) // len(xs))
    values = [0, 1] if chart.rate else [p.y for each in rows for p in each.by_x.values()]
    low, span = min(values), max(values) - min(values) or 1

    def square(point: Point | None, labelled: bool) -> Content:
        if point is None:
            return cell("", wide)
        shade = round(min(max((point.y - low) / span, 0), 1) * (len(SHADES) - 1))
        text = number(point.y, chart.rate) * labelled
        return cell(
            text.center(wide), wide, f"{'#000' if shade > 2 else '#fff'} on {SHADES[shade]}"
        )

    tall = (False, True, False) if 3 * len(rows) + 3 <= height else (True,)
    lines = [
        row(
            cell(f"{each.label} " * labelled, margin, MUTED, right=True),
            *(square(each.by_x.get(x), labelled) for x in xs),
            gap="",
        )
        for each in reversed(rows)
        for labelled in tall
    ]
    ticks = row(cell("", margin), *(cell(str(x).center(wide), wide, MUTED) for x in xs), gap="")
    name = plain(" " * margin + chart.x_label.center(wide * len(xs)), MUTED)
    return [plain(chart.series_label, MUTED), *_fit(lines, max(1, height - 3)), ticks, name]


def ranking(plot: Plot, panel: str, width: int, height: int) -> list[Content]:
    """As many columns as fit, in as many tiers as fit."""
    chart = plot.chart
    names = min(14, max(4, *map(cell_len, plot.panels[panel])))
    wide, rule = names + 9, plain(" │ ", "$edge")
    across = max(1, (width + 3) // (wide + 3))
    deep = max(map(len, plot.ranking(panel, across).values()))
    columns = list(plot.ranking(panel, across * max(1, height // (deep + 3))).items())

    def entry(found: tuple[str, float] | None, style: str) -> Content:
        if found is None:
            return cell("", wide)
        value = cell(number(found[1], chart.rate), 8, style or MUTED, right=True)
        return row(cell(found[0], names, style), value)

    lines = []
    for first in range(0, len(columns), across):
        tier = dict(columns[first : first + across])
        lines += [
            Content(),
            rule.join(cell(f"{chart.x_label} {x}".strip(), wide, "bold") for x in tier),
            plain("─┼─".join("─" * wide for _ in tier), "$edge"),
        ]
        lines += [
            rule.join(entry(found, "" if place else "bold $text-accent") for found in alike)
            for place, alike in enumerate(zip_longest(*tier.values()))
        ]
    return _fit(lines, max(1, height))
