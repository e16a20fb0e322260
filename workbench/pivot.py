"""A table of results, with any factors as its rows and columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from db.store import Record
from jobs.errors import UsageError, WorkbenchError
from plots import markup
from plots.markup import Grid
from plots.text import number
from workbench import comparison, wording
from workbench.factors import MAIN, Entry, Factors, Where, distinguishing, varying

FORMATS = ("markdown", "latex", "csv")
FLAGGED = "†"
FULL, NO_N, VALUE = range(3)  # how much a cell says


@dataclass
class Pivot:
    entries: list[Entry]
    rows: list[str]
    columns: list[str]
    remarks: list[str]

    @classmethod
    def of(
        cls,
        factors: Factors,
        rows: Sequence[str],
        columns: Sequence[str],
        metrics: Sequence[str],
        where: Where,
    ) -> "Pivot":
        """Nothing is pooled but seeds: a factor that tells two results apart joins the rows."""
        named = [*rows, *columns]
        if twice := [name for name in named if named.count(name) > 1]:
            raise UsageError(f"{twice[0]} is named twice among the rows and columns")
        entries = checked(factors, metrics, where, named)
        if columns and not metrics and "metric" not in named:
            entries = [e for e in entries if e.factors["metric"] == entries[0].factors["metric"]]
        entries = list(factors.corrected(entries))
        if "metric" not in named and (not columns or varying(entries, ["metric"])):
            columns = ["metric", *columns]
        rows = [*rows, *distinguishing(factors, entries, [*rows, *columns])]
        rows = (
            rows
            or [
                name
                for name in ("model", "run")
                if name not in columns and entries[0].factors[name]
            ][:1]
        )
        return cls(entries, rows, list(columns), _remarks(factors, entries, [*rows, *columns]))

    def turned(self) -> "Pivot":
        return Pivot(self.entries, self.columns, self.rows, self.remarks)

    def records(self) -> list[Record]:
        """One for each number, with a key for each factor, as `pandas.DataFrame` takes them."""
        used = [name for name in MAIN if any(entry.factors[name] for entry in self.entries)]
        others = [name for name in (*self.rows, *self.columns) if name != "metric"]
        return [
            {name: entry.factors.get(name) for name in (*used, *others, "metric")}
            | entry.numbers()
            | {"runs": " ".join(str(run["id"]) for run in entry.runs), "flagged": _flagged(entry)}
            for entry in self.entries
        ]

    def grid(self, detail: int = FULL) -> Grid:
        """An n that every cell shares stands once, in the notes."""
        sizes = {n for entry in self.entries if (n := entry.numbers()["n"])}
        cells = {
            (self._key(entry, self.rows), self._key(entry, self.columns)): _cell(
                entry, max(detail, NO_N) if len(sizes) == 1 else detail
            )
            for entry in self.entries
        }
        down, across = (_ordered([key[side] for key in cells]) for side in (0, 1))
        labels = {entry.factors["metric"]: entry.label for entry in self.entries}

        def written(name: str, value: Any, alone: bool) -> str:
            plain = labels[value] if name == "metric" else wording.value(value)
            return plain if alone or name in (*MAIN, "metric") else f"{name}={plain}"

        def heading(key: tuple[Any, ...]) -> str:
            given = [(n, v) for n, v in zip(self.columns, key, strict=True) if v is not None]
            return ", ".join(written(name, value, False) for name, value in given) or "–"

        lines = [
            [written(name, value, True) for name, value in zip(self.rows, key, strict=True)]
            + [cells.get((key, other), "–") for other in across]
            for key in down
        ]
        notes = [*self._legend(labels, sizes, detail), *self.remarks]
        return Grid([*self.rows, *map(heading, across)], lines, len(self.rows), notes)

    def _key(self, entry: Entry, names: Sequence[str]) -> tuple[Any, ...]:
        return tuple(entry.factors.get(name) for name in names)

    def _legend(self, labels: dict[str, str], sizes: set[int], detail: int) -> list[str]:
        numbers, named = [entry.numbers() for entry in self.entries], (*self.rows, *self.columns)
        first = self.entries[0].factors
        fixed = [f"{k}: {first[k]}" for k in MAIN if k not in named and first[k]]
        fixed = [*labels.values()] * ("metric" not in named) + fixed
        notes = ["; ".join(fixed)[:1].upper() + "; ".join(fixed)[1:] + "."] * bool(fixed)
        if detail < VALUE and any(own["low"] is not None for own in numbers):
            notes.append("In brackets, 95% intervals over prompts.")
        if len(sizes) == 1:
            notes.append(f"n = {min(sizes):,}.")
        if (seeds := {own["seeds"] for own in numbers}) != {1}:
            count = " to ".join(map(str, sorted({min(seeds), max(seeds)})))
            notes.append(f"Mean ± standard deviation of {count} seeds.")
        return notes

    def text(self, format: str) -> str:
        if format not in FORMATS:
            raise UsageError(f"format: should be one of {', '.join(FORMATS)}")
        if format == "csv":
            return markup.csv(self.records())
        return (markup.latex if format == "latex" else markup.markdown)(self.grid())

    def __str__(self) -> str:
        return self.text("markdown")


def checked(
    factors: Factors, metrics: Sequence[str], where: Where, named: Sequence[str], grid: bool = False
) -> list[Entry]:
    """The entries, or an error that says why there are none."""
    if not factors.measured:
        raise WorkbenchError("there are no results yet: none of these runs is done")
    for metric in metrics:
        if not factors.entries([metric], {}, ()):
            known = {entry.factors["metric"]: None for entry in factors.entries(["all"], {}, ())}
            raise UsageError(
                f"no run has a result named {metric!r}: choose from {', '.join(known)}"
            )
    if not (entries := factors.entries(metrics, where, named, grid)):
        every = factors.entries(metrics, {}, [*named, *where], grid)
        for name in where if every else ():
            values = {wording.value(entry.factors.get(name)): None for entry in every}
            if not factors.entries(metrics, {name: where[name]}, named, grid):
                raise UsageError(f"where: {name} should be one of {'; '.join(list(values)[:12])}")
        raise WorkbenchError("no result fits" if where else "these runs have no number to show")
    return entries


def _ordered(keys: list[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    """Factor by factor: numbers ascending, and other values as they first came."""
    places = [
        {value: at for at, value in enumerate(dict.fromkeys(own))}
        for own in zip(*keys, strict=True)
    ]

    def rank(value: Any, place: dict[Any, int]) -> tuple[bool, float]:
        numeric = isinstance(value, int | float)
        return numeric, value if numeric else place[value]

    return sorted(dict.fromkeys(keys), key=lambda key: list(map(rank, key, places)))


def _flagged(entry: Entry) -> bool:
    return any(wording.flags(measured.run) for measured, _ in entry.parts)


def _cell(entry: Entry, detail: int) -> str:
    own, rate = entry.numbers(), entry.first.headline.rate

    def written(value: float) -> str:
        places = 3 if 0 < min(value, 1 - value) < 0.0005 else 1  # nearly none is not none
        return f"{value * 100:.{places}f}" if rate else number(value)

    text = written(own["value"]) + "%" * rate + FLAGGED * _flagged(entry)
    if own["sd"] is not None:
        text += f" ± {written(own['sd'])}"
    if own["low"] is not None and detail < VALUE:
        text += f" [{written(own['low'])}, {written(own['high'])}]"
    return text + (f" n={own['n']:,}" if own["n"] and detail == FULL else "")


def _remarks(factors: Factors, entries: Sequence[Entry], named: Sequence[str]) -> list[str]:
    remarks = []
    told = {*named, *MAIN, "prompts", "device", *factors.dims}
    kinds = [[e for e in entries if e.factors["kind"] == kind] for kind in factors.kinds]
    hidden = [name for own in kinds for name in varying(own, factors.differing)]
    hidden += varying([entry for entry in entries if "judge" in entry.factors], ["judge"])
    if hidden := [name for name in dict.fromkeys(hidden) if name not in told]:
        remarks.append(f"The runs also differ in {factors.short(', '.join(hidden))}.")
    runs = {m.run["id"]: m.run for entry in entries for m, _ in entry.parts}
    if flagged := [run for _, run in sorted(runs.items()) if wording.flags(run)]:
        remarks.append(f"{FLAGGED} Flagged: {comparison.run_list(flagged)}.")
    if factors.unfinished:
        remarks.append(f"Left out, as not done: {comparison.run_list(factors.unfinished)}.")
    return remarks
