"""One self-contained HTML page. The template escapes all that it is given, and has no script."""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined

from plots import marks
from plots.export import as_csv
from plots.figures import render
from plots.shaping import Plot
from plots.text import number, visible

Pairs = Sequence[tuple[str, str]]

HALF_PAGE = 500  # points: a wider figure would shrink too far beside another
DARK = {marks.INK: "#e3e6ea", marks.MUTED: "#9aa3ae", marks.GRID: "#30353d", marks.PAPER: "#16191e"}


@dataclass
class Samples:
    title: str
    note: str
    facts: Sequence[str]  # the headings of the narrow columns
    texts: Sequence[str]  # and of those that hold a model's or a user's words
    rows: Sequence[tuple[Sequence[str], Sequence[str]]]


@dataclass
class Tokens:
    title: str
    measure: str
    tokens: Sequence[tuple[str, float, float]]  # text, value, and shade from 0 to 1


@dataclass
class RunPart:
    id: int
    title: str
    state: str
    done: bool
    flags: Sequence[str]
    headlines: Pairs
    details: dict[str, list[tuple[str, str]]]
    samples: list[Samples] = field(default_factory=list)
    tokens: list[Tokens] = field(default_factory=list)
    # With its headings: as it is, then sorted by each column. The page shows one at a time.
    orders: Sequence[Sequence[Sequence[str]]] = ()
    legend: str = ""
    corrections: Pairs = ()


@dataclass
class KindPart:
    kind: str
    table: Sequence[Sequence[str]]  # empty for a single run
    legend: str
    plots: Sequence[Plot]
    runs: Sequence[RunPart]
    differences: Sequence[Sequence[str]] = ()  # with their headings
    test: str = ""  # what they are


def page(title: str, byline: str, mark: str, kinds: Sequence[KindPart]) -> str:
    """`mark` goes into the page's head, for knowing it again."""
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_shown,
    )
    environment.filters |= {"figure": _figure, "csv": _csv, "number": number, "visible": visible}
    template = (files("plots") / "report.html").read_text("utf-8")
    style = (files("plots") / "report.css").read_text("utf-8")
    values = {"title": title, "byline": byline, "mark": mark, "kinds": kinds, "style": style}
    return environment.from_string(template).render(values)


def _shown(value: Any) -> Any:
    return visible(value, lines=True) if type(value) is str else value


def _embedded(media: str, data: bytes) -> str:
    return f"data:{media};base64,{base64.b64encode(data).decode()}"


def _csv(plot: Plot) -> str:
    return _embedded("text/csv;charset=utf-8", as_csv(plot))


def _figure(plot: Plot) -> tuple[str, bool]:
    """An SVG that follows the page into the dark, and whether it needs the page's full width.

    As an image, it can run nothing.
    """
    svg = render(plot, "svg").decode()
    wide = float(re.findall(r'width="([\d.]+)pt"', svg[:1000])[0]) > HALF_PAGE
    for index, colour in enumerate(DARK):
        svg = svg.replace(f": {colour}", f": var(--c{index}, {colour})")
    dark = ";".join(f"--c{index}:{colour}" for index, colour in enumerate(DARK.values()))
    style = f"<style>@media (prefers-color-scheme: dark) {{svg {{{dark}}}}}</style></svg>"
    return _embedded("image/svg+xml", (svg.rpartition("</svg>")[0] + style).encode()), wide
