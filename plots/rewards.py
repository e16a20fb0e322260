"""Each token's reward as a figure: a sample a row, from the start of training to its end."""

import math
import textwrap
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from plots.figures import saved
from plots.layout import DEFAULT, Layout
from plots.marks import INK, MUTED, shade_cell
from plots.shaping import spaced
from plots.text import clip, number, visible

Tables = Sequence[Mapping[str, Any]]

COLUMNS = ("step", "key", "position", "token", "reward")
ROWS, TOKENS = 6, 10


def rows(tables: Tables) -> Iterator[dict[str, Any]]:
    for table in tables:
        for index, position in enumerate(table["positions"]):
            yield {"step": table["step"], "key": table["key"], "position": index, **position}


def shades(rewards: Sequence[float]) -> list[float]:
    """From 0 to 1 by rank, since one huge reward would leave all others blank on a linear scale."""
    order = sorted(filter(math.isfinite, rewards))
    last = max(1, len(order) - 1)
    return [bisect_left(order, each) / last if math.isfinite(each) else 0 for each in rewards]


def reward_of(position: Mapping[str, Any]) -> float:
    return math.nan if position.get("reward") is None else position["reward"]


def render(tables: Tables, step_name: str, format: str, layout: Layout = DEFAULT) -> bytes:
    first = {table["step"]: table for table in reversed(tables)}
    shown = {step: first[step]["positions"] for step in spaced(sorted(first), ROWS)}
    text = "".join(position["token"] for positions in shown.values() for position in positions)
    return saved(lambda: _figure(shown, step_name, layout), format, layout, visible(text))


def _figure(shown: Mapping[int, Tables], step_name: str, layout: Layout) -> Figure:
    inches = layout.width or 7.6 * layout.scale
    tokens = max(1, min(TOKENS, int((inches / layout.scale - 0.7) / 0.68)))
    cells = [
        (column, row, position)
        for row, positions in enumerate(shown.values())
        for column, position in enumerate(positions[:tokens])
    ]
    height = (0.4 + 0.3 * layout.title + 0.4 * len(shown)) * layout.scale
    figure = Figure(figsize=(inches, height), layout="constrained")
    if layout.title:
        figure.suptitle("Each token's reward")
    axes = figure.subplots()
    values = [reward_of(position) for _, _, position in cells]
    for (column, row, position), value, shade in zip(cells, values, shades(values), strict=True):
        shade_cell(axes, column, row, shade)
        token = clip(visible(position["token"].strip(" ") or "␣"), 11)
        for y, text, size in ((0.33, token, "small"), (0.73, number(value), "x-small")):
            axes.text(column + 0.5, row + y, text, ha="center", va="center", size=size)
    width = 1 + max(column for column, _, _ in cells)
    axes.hlines([-0.05, len(shown) + 0.05], 0, width, INK, lw=0.9)
    axes.set(xlim=(0, width), ylim=(len(shown) + 0.1, -0.1), xticks=[])
    labels = [f"{step_name} {step}" for step in shown]
    axes.set_yticks([row + 0.5 for row in range(len(shown))], labels, weight="bold", size="small")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    note = f"The first sample of each {step_name.lower()}, up to {tokens} tokens"
    if layout.footer:
        note = textwrap.fill(f"{note}. Shading: rank among these rewards", 10 * tokens + 2)
        axes.set_xlabel(note, color=MUTED, size="small")
    return figure
