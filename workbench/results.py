"""The half of the Python API that reads: runs, their rows, and what is made from them."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from db import labels, rows, runs
from db.models import Artifact, Draw, Event, Metric, Row, Run, Sample, TokenTable
from db.store import Record
from jobs.errors import UsageError, WorkbenchError
from jobs.runtime import launcher
from jobs.runtime.home import Home
from workbench.errors import one_error

if TYPE_CHECKING:
    from plots.shaping import Plot
    from workbench.comparison import Arm, Lookup
    from workbench.factors import Factors
    from workbench.pivot import Pivot
    from workbench.review import Review

GROUP = "group:"  # needed only before a name that is a number

Names = str | Sequence[str]  # a list, or a text with commas


def _names(given: Names) -> list[str]:
    texts = [given] if isinstance(given, str) else given
    return [name.strip().replace("-", "_") for t in texts for name in t.split(",") if name.strip()]


def _keyed(where: Mapping[str, Any] | None) -> Record:
    return {name.replace("-", "_"): value for name, value in (where or {}).items()}


class Results:
    """Where a method takes several runs, a group's name stands for all of its runs."""

    @one_error()
    def __init__(self, home: str | Path | None = None, database_url: str | None = None) -> None:
        self.home = Home(home, database_url)
        self.store = self.home.store

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.store.close()

    @one_error()
    def runs(
        self,
        status: str | None = None,
        kind: str | None = None,
        group: str | None = None,
        limit: int | None = None,
    ) -> list[Record]:
        """The newest runs that match, oldest first."""
        launcher.revive(self.home)
        return runs.find(self.store, limit=limit, status=status, kind=kind, group=group)

    def show(self, run: int) -> Record:
        launcher.revive(self.home)
        return self.peek(run)

    @one_error()
    def peek(self, run: int) -> Record:
        """As `show`, but it starts no worker."""
        from jobs.runtime import autoplot
        from jobs.runtime.storage import size_of

        row, folder = runs.get(self.store, run), self.home.run_folder(run)
        charts = autoplot.folder(self.home, run)
        files = {"bytes": size_of(folder), "charts": str(charts) if charts.is_dir() else None}
        kept = rows.scan(self.store, Artifact, run)
        models = {each["name"]: str(folder / each["path"]) for each in kept}
        row |= {"needs": runs.needs(self.store, run), "models": models, **files}
        return row | {"corrected": self.corrected(run)}

    @one_error()
    def corrected(self, run: int) -> dict[str, Record]:
        """By rate, for those that have labels from a random draw: its value, interval and more."""
        return self._review(run).corrected() if rows.count(self.store, Draw, run) else {}

    @one_error()
    def labels(self, run: int) -> dict[int, str]:
        """By the sample's number."""
        runs.get(self.store, run)
        return labels.of_run(self.store, run)

    def _review(self, run: int) -> "Review":
        from workbench.review import Review

        return Review(self.store, runs.get(self.store, run))

    def ids(self, *which: int | str) -> list[int]:
        """Ids and names of groups as ids, each once."""
        found: list[int] = []
        for each in which:
            if not isinstance(each, str) or each.isdecimal():
                found.append(int(each))
            elif (name := each.removeprefix(GROUP)) and (
                members := runs.find(self.store, Run.id, group=name)
            ):
                found += [run["id"] for run in members]
            else:
                raise UsageError(f"{each!r} is neither a run's id nor the name of a group")
        return list(dict.fromkeys(found))

    def samples(self, run: int, role: str | None = None) -> Iterator[Record]:
        return self._rows(Sample, run, role=role)

    def metrics(self, run: int, name: str | None = None) -> Iterator[Record]:
        return self._rows(Metric, run, name=name)

    def tokens(self, run: int, name: str | None = None) -> Iterator[Record]:
        return self._rows(TokenTable, run, name=name)

    def logs(self, run: int, after: int = -1) -> Iterator[Record]:
        return self._rows(Event, run, after=after)

    @one_error()
    def _rows(self, table: type[Row], run: int, **which: Any) -> Iterator[Record]:
        runs.get(self.store, run)
        return rows.scan(self.store, table, run, **which)

    @one_error()
    def arms(self, *which: int | str) -> "dict[str, list[Arm]]":
        """By kind, the runs gathered into sets that differ only in seed."""
        from workbench.comparison import arms_of

        by_kind: dict[str, list[Record]] = {}
        for run in (runs.get(self.store, each) for each in self.ids(*which)):
            by_kind.setdefault(run["kind"], []).append(run)
        if not by_kind:
            raise UsageError("name at least one run or group")
        lookup = self._lookup()
        return {kind: arms_of(alike, lookup) for kind, alike in by_kind.items()}

    def _lookup(self) -> "Lookup":
        return cache(lambda run: next(iter(runs.find(self.store, id=run)), None))

    def _factors(self, which: Sequence[int | str]) -> "Factors":
        from workbench.factors import Factors

        return Factors(self.store, self.arms(*which), self._lookup())

    @one_error()
    def table(
        self,
        *which: int | str,
        rows: Names = (),
        columns: Names = (),
        rate: Names = (),
        where: Mapping[str, Any] | None = None,
    ) -> "Pivot":
        """The results by any factors. It has `records()`, and `text(format)`."""
        from workbench.pivot import Pivot

        named = _names(rows), _names(columns), _names(rate)
        return Pivot.of(self._factors(which), *named, _keyed(where))

    @one_error()
    def differences(
        self, *which: int | str, rate: Names = (), where: Mapping[str, Any] | None = None
    ) -> list[Record]:
        """For pairs of conditions: B − A over the prompts that they share, and its exact test."""
        from workbench.differences import differences

        return differences(self._factors(which), _names(rate), _keyed(where))

    def compare(
        self, *which: int | str, rate: Names = (), where: Mapping[str, Any] | None = None
    ) -> list[Record]:
        """A dict for each set of runs that differ only in seed.

        It has `kind`, `name`, `runs`, `seeds`, `statuses`, `flagged`, the `settings` that differ
        from another set's, and `results`: each one's `values`, `mean`, `sd`, `min` and `max`.
        Its `differences` are those in which it is B.
        """
        from workbench.comparison import as_record

        found = self.differences(*which, rate=rate, where=where)
        return [
            own | {"differences": [each for each in found if each["runs_b"][0] in own["runs"]]}
            for arms in self.arms(*which).values()
            for own in map(as_record, arms)
        ]

    def plots(self, *which: int | str, each_seed: bool = False) -> "list[Plot]":
        """The charts that have data. Runs of one kind share theirs.

        Runs that differ only in seed become a mean with a band, or with `each_seed` a line each.
        """
        from plots.overlay import overlay
        from workbench.wording import views_of

        plots = []
        for kind, arms in self.arms(*which).items():
            metrics = {
                arm.name: {
                    name: list(self.metrics(run["id"]))
                    for name, run in zip(arm.seed_names(len(arms) == 1), arm.runs, strict=True)
                }
                for arm in arms
            }
            summaries = [run["summary"] for arm in arms for run in arm.runs]
            plots += overlay(views_of(kind), metrics, each_seed, summaries)
        return plots

    @one_error()
    def plot(
        self,
        *which: int | str,
        out: str | Path,
        format: str = "png",
        each_seed: bool = False,
        width: str | float | None = None,
        font_size: float | None = None,
        title: bool = True,
        footer: bool = True,
    ) -> list[Path]:
        """Save each of `plots` and each run's token rewards, with the CSV. Returns the files."""
        from jobs.runtime.autoplot import rewarded
        from plots.export import FORMATS, save_plots, save_rewards
        from plots.layout import Layout
        from workbench.wording import views_of

        if format not in FORMATS:
            raise UsageError(f"format: should be one of {', '.join(FORMATS)}")
        try:
            layout = Layout.of(width, font_size, title, footer)
        except ValueError as error:
            raise UsageError(str(error)) from None
        folder, written = Path(out).expanduser().absolute(), []
        if folder.exists() and not folder.is_dir():
            raise UsageError(f"{folder} is a file: name a folder")
        for kind, arms in self.arms(*which).items():
            ids = [run["id"] for arm in arms for run in arm.runs]
            numbers = "+".join(map(str, ids[:8])) + ("+more" if ids[8:] else "")
            prefix = f"{kind}-{numbers}" + "-seeds" * (each_seed and len(ids) > len(arms))
            plots = self.plots(*ids, each_seed=each_seed)
            written += save_plots(plots, folder, prefix, format, layout)
            for run in ids:
                tables, stem = rewarded(self.store, run), f"{kind}-{run}-token-rewards"
                written += save_rewards(
                    tables, views_of(kind).step_name, folder, stem, format, layout
                )
        if not written:
            raise WorkbenchError("there is nothing to plot: no metrics have been recorded yet")
        return written
