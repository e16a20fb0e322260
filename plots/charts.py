"""The vocabulary in which an experiment describes its results."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from plots.text import visible


@dataclass(frozen=True)
class Chart:
    """`x`, `series` and `panels` name dims of a metric. `step` and `name` (the metric's) count too.

    A heatmap's rows are its series. A ranking is a table: at each x, the series from the highest
    value down. Where a point was recorded more than once, the last one holds. A metric
    with the dims `low` and `high` has them as its 95% interval.
    """

    name: str
    title: str
    kind: Literal["line", "bar", "heatmap", "scatter", "ranking"]
    metrics: Mapping[str, str]  # each name, with its label
    x: str
    x_label: str
    y_label: str
    series: tuple[str, ...] = ()
    panels: tuple[str, ...] = ()
    series_label: str = ""  # a heatmap's vertical axis
    dashed: tuple[str, ...] = ()  # metrics that are a reference for the others
    # Metrics without an x, each with its label: a level in every panel, or a heatmap's column 0.
    levels: Mapping[str, str] = field(default_factory=dict)
    chance: float | None = None  # what guessing scores
    rate: bool = False
    steps: bool = False  # a value holds until the next one


def curve(
    name: str,
    title: str,
    y_label: str,
    metrics: Mapping[str, str] | None = None,
    x_label: str = "Step",
    **more: Any,
) -> Chart:
    """A line over the steps for each metric. The default is the one of the chart's name."""
    more.setdefault("series", ("name",) if metrics and len(metrics) > 1 else ())
    return Chart(name, title, "line", metrics or {name: name}, "step", x_label, y_label, **more)


Sample = Mapping[str, Any]


@dataclass(frozen=True)
class Measure:
    """A rate that is a mean of samples' outcomes, first within each prompt and then over prompts.

    Runs of any kind that share one can stand in one table, and be paired by prompt.
    """

    name: str
    label: str
    outcome: Callable[[Sample], bool | None]  # None leaves the sample out
    labels: tuple[str, ...] = ()  # what a reviewer may say of a sample, if a judge decided it
    truth: Callable[[Sample, str], bool] = lambda *_: False  # the outcome, given such a label
    reviewable: Callable[[Sample], bool] = lambda _: True  # its text is all that was judged
    main: bool = True  # a table shows it unasked


@dataclass(frozen=True)
class Headline:
    """A number of the summary. A rate may have its interval under `KEY_interval`."""

    label: str
    rate: bool = False
    role: str = ""  # the samples that it was worked out from have this role
    where: Mapping[str, Any] = field(default_factory=dict)  # and these fields
    under: tuple[str, ...] = ()  # keys of the summary that say what it was measured under
    measure: Measure | None = None
    # Its name in a table: a text with fields of `where` in braces, or a function of the settings.
    defence: str | Callable[[Mapping[str, Any]], str] = ""
    by: tuple[str, ...] = ()  # fields of `where`, of which the run measures other values too
    shown: Mapping[str, Any] = field(default_factory=dict)  # narrows the list of its samples
    short: str = ""  # its name in the list of runs


@dataclass(frozen=True)
class Table:
    """Headlines `group.*.COLUMN` with a row for each name, under one of `COLUMN_baseline`.

    A row whose `best` is true is marked.
    """

    group: str
    heading: str  # of the rows' names
    columns: Mapping[str, str]  # each with its heading
    baseline: str  # how the first row's keys end
    baseline_name: str
    highest_first: tuple[str, ...] = ()  # the columns in which more is better
    legend: str = ""


@dataclass(frozen=True)
class Views:
    """A headline `a.*.b` stands for `summary[a][NAME][b]` of each NAME, which fills its `{}`."""

    charts: tuple[Chart, ...] = ()  # the first that has data is the main one
    headlines: Mapping[str, Headline] = field(default_factory=dict)
    dims: Mapping[str, str] = field(default_factory=dict)  # how to write a value: "q = {}%"
    columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # fields shown, by role
    paired: Mapping[str, str] = field(default_factory=dict)  # a role shown beside its parent's
    repeated: Mapping[str, str] = field(default_factory=dict)  # a role's several replies' role
    under: tuple[str, ...] = ()  # keys of the summary that an exported figure's note gives
    defended_by: str = ""  # the kind of run that takes this one's results as prompts, and defends
    compared_by: tuple[str, Mapping[str, Any]] | None = None  # the same, with settings for a form
    table: Table | None = None

    def numbers(self, summary: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
        """The value and interval of each headline in a summary. With no headlines, of all of it."""
        found = {}
        for key in self.headlines or summary:
            group, nested, leaf = key.partition(".*.")
            parts = summary.get(group, {}) if nested else {"": summary}
            for name, own in parts.items():
                if (value := own.get(leaf or key)) is not None and key != "flags":
                    found[key.replace("*", name) if nested else key] = (
                        value,
                        own.get(f"{leaf or key}_interval"),
                    )
        return found

    def headline(self, key: str) -> Headline:
        """For one of the keys of `numbers`."""
        group, _, rest = key.partition(".")
        name, _, leaf = rest.rpartition(".")
        if (each := self.headlines.get(f"{group}.*.{leaf}")) is None:
            return self.headlines.get(key, Headline(key))
        where = {k: name if value == "{}" else value for k, value in each.where.items()}
        under = tuple(own.replace("*", name) for own in each.under)
        return replace(each, label=each.label.format(name), where=where, under=under)

    def caption(self, summaries: Sequence[Mapping[str, Any]]) -> str:
        """What these runs were measured under."""
        given = {k: dict.fromkeys(str(s[k]) for s in summaries if k in s) for k in self.under}
        parts = (f"{self.headline(k).label}: {'; '.join(own)}" for k, own in given.items() if own)
        return visible(". ".join(parts))

    @property
    def step_name(self) -> str:
        """What the main chart calls a step, such as Round."""
        return next((chart.x_label for chart in self.charts[:1] if chart.x == "step"), "Step")
