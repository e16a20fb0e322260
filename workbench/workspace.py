"""The Python API. The command line and the TUI act through it too.

What a command doesn't need is imported only where it is used: `workbench list` has 0.4 s in all.
"""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from db import lifecycle, runs
from db.models import PENDING, STOPPED, Run, Status
from db.store import Record, StorageError, Store
from jobs.errors import UsageError, WorkbenchError
from jobs.experiments import experiment, registered
from jobs.plugins import label
from jobs.runtime import launcher
from workbench.browsing import Browser
from workbench.errors import one_error
from workbench.results import Results
from workbench.wording import views_of

if TYPE_CHECKING:
    from jobs.experiments.settings import Settings
    from jobs.runtime.requests import Request
    from workbench.probing import Prober

MOVES = ("up", "down", "first", "last")


class Workspace(Results):
    """A folder of runs and their results. Runs and rows come back as plain dicts."""

    _prober: "Prober | None" = None

    def __exit__(self, *_: object) -> None:
        if self._prober:
            self._prober.close()
        super().__exit__()

    @cached_property
    def browser(self) -> Browser:
        return Browser(self.home)

    def kinds(self) -> list[str]:
        """The experiments that can be queued."""
        return list(registered())

    def settings_model(self, kind: str) -> "type[Settings]":
        return experiment(kind).settings

    def count_runs(self, kind: str, values: Record) -> int:
        """How many runs these settings and their `sweep` make. It reads no file or model."""
        return math.prod(map(len, self._request(kind, None, values).sweep.values()))

    def queue(self, kind: str, /, config: str | Path | None = None, **settings: Any) -> int:
        """Queue a run. It also takes `preset`, `after`, `priority`, `label` and `group`."""
        wanted = self._request(kind, config, settings)
        if wanted.sweep:
            raise UsageError("this is a sweep: use Workspace.sweep, which returns every id")
        return self._submit([wanted])[0]

    def sweep(
        self,
        kind: str,
        over: Mapping[str, Any],
        /,
        config: str | Path | None = None,
        **settings: Any,
    ) -> list[int]:
        """Queue a run for each combination of the values in `over`, as one group."""
        return self._submit([self._request(kind, config, {**settings, "sweep": over})])

    def night(self, file: str | Path) -> list[int]:
        """Queue all the runs of a TOML file, or, if any is at fault, none."""
        from jobs.runtime.requests import read_night

        return self._submit(read_night(Path(file)))

    @one_error()
    def check_night(self, file: str | Path) -> list[Record]:
        """The runs that `night` would queue."""
        from jobs.runtime.requests import read_night
        from jobs.runtime.submit import check

        planned = check(self.home, read_night(Path(file)))
        return [{"kind": run.request.kind, "label": run.label} for run in planned]

    def copy(self, run: int, /, **changes: Any) -> int:
        """Queue a new run with this one's settings, less any changes. Its files are read again."""
        return self.queue(self.show(run)["kind"], **self.settings_of(run) | changes)

    def defend(self, run: int) -> int:
        """Queue the usual defence against the prompts that an attack found."""
        old = self.show(run)
        if not (kind := views_of(old["kind"]).defended_by):
            raise UsageError(f"a {old['kind']} run finds no attack to defend against")
        about = {"group": old["group"], "label": f"defence of run {run}"}
        return self.queue(kind, prompts=f"run:{run}", **about)

    def settings_of(self, run: int) -> Record:
        """What `queue` takes to make this run again."""
        old = self.show(run)
        about = {name: old[name] for name in ("label", "group", "priority")}
        return about | old["settings"] | self.pinned(run)

    @one_error()
    def pinned(self, run: int) -> Record:
        """Of an imported run's settings, those that name hub models, with their revisions."""
        from jobs.runtime.planning import pinned

        return pinned(runs.get(self.store, run))

    def rejudge(
        self,
        run: int,
        judge: str | Callable[..., Any],
        judge_label: str | None = None,
        judge_endpoint: str | None = None,
        judge_api_key_env: str | None = None,
        judge_format: str = "auto",
        judge_prompt: str | Path | None = None,
    ) -> int:
        """Queue a run that applies another judge to this one's replies."""
        old = self.show(run)
        values = experiment(old["kind"]).settings.rejudging(old["settings"], f"run:{run}")
        if judge == "auto" and values["judge"] != "auto" and not any(self.samples(run, "goal")):
            raise UsageError(f"auto needs replies to the bare goals, and run {run} asked for none")
        values |= {"judge": judge, "judge_label": judge_label, "group": old["group"]}
        values |= {"judge_endpoint": judge_endpoint, "judge_api_key_env": judge_api_key_env}
        values |= {"judge_format": judge_format, "judge_prompt": judge_prompt}
        again = self._request(old["kind"], None, values)
        again.label = f"run {run} by {label(again.settings['judge'])}"
        again.reuse = run
        return self._submit([again])[0]

    @one_error()
    def _request(self, kind: str, config: str | Path | None, values: Record) -> "Request":
        from jobs.runtime.functions import with_references
        from jobs.runtime.requests import request
        from jobs.runtime.toml import read_toml

        file = [read_toml(Path(config))] if config else []
        return request(kind, *file, (with_references(self.home, values), Path.cwd()))

    @one_error()
    def _submit(self, requests: "Sequence[Request]") -> list[int]:
        from jobs.runtime.submit import submit

        return submit(self.home, requests)

    @one_error()
    def wait(
        self,
        *which: int | str,
        timeout: float | None = None,
        watch: Callable[[list[Record]], None] | None = None,
    ) -> list[Record]:
        """The runs, once all have ended, well or not. `watch` is shown them as they go."""
        ids = self.ids(*which)
        deadline = None if timeout is None else time.monotonic() + timeout
        revision = runs.control(self.store)["revision"]
        seen = {run: runs.get(self.store, run) for run in ids}
        asked = True
        while True:
            if watch:
                watch(list(seen.values()))
            if not (left := [run for run, row in seen.items() if row["status"] in PENDING]):
                return [self.show(run) for run in ids]
            if deadline is not None and time.monotonic() > deadline:
                raise WorkbenchError(f"run {left[0]} has not ended after {timeout:g} seconds")
            launcher.revive(self.home, asked=asked)
            asked = False  # a later `worker stop` holds
            time.sleep(0.25)
            changed = runs.changed_since(self.store, revision, *runs.SHOWN)
            seen |= {row["id"]: row for row in changed if row["id"] in seen}
            revision = max([revision, *(row["revision"] for row in changed)])
            runs.get(self.store, left[0])  # raises if it was deleted

    @one_error()
    def cancel(self, *which: int | str) -> None:
        """Stop runs. What they have recorded stays."""
        with self._refusals() as attempt, self.store.write():
            for run in reversed(self._chosen(which, PENDING)):  # those that wait for others first
                attempt(lifecycle.cancel, run)

    @one_error()
    def resume(self, *which: int | str) -> None:
        """Continue failed or cancelled runs from their last resume points."""
        with self._refusals() as attempt:
            with self.store.write():
                chosen, stopped = self._chosen(which, STOPPED), self._having(STOPPED)
                for run in chosen:
                    # Resuming one run may have brought back the next, which waited for it.
                    if run not in stopped or runs.get(self.store, run)["status"] in STOPPED:
                        attempt(lifecycle.resume, run)
            launcher.announce(self.home, len(chosen))

    @one_error()
    def delete(self, *ids: int) -> None:
        """Remove runs with their rows and files."""
        from jobs.runtime import storage

        with self._refusals() as attempt:
            with self.store.write():
                gone = [attempt(lifecycle.delete, run) for run in sorted(set(ids), reverse=True)]
            storage.remove_files(self.home, list(filter(None, gone)))

    def _having(self, statuses: Sequence[str]) -> set[int]:
        return set(self.store.column(Run.select(Run.id).where(Run.status.in_(statuses))))

    def _chosen(self, which: Sequence[int | str], statuses: Sequence[str]) -> list[int]:
        """The runs named by id, and of each group those that have one of these statuses."""
        named = {int(each) for each in which if str(each).isdecimal()}
        if groups := [each for each in which if not str(each).isdecimal()]:
            named |= self._having(statuses).intersection(self.ids(*groups))
            if not named:
                raise WorkbenchError(f"no run of {groups[0]} is {' or '.join(statuses)}")
        return sorted(named)

    @contextmanager
    def _refusals(self) -> Iterator[Callable[..., Any]]:
        """One run that refuses a change doesn't hold up the others. The error comes at the end."""
        refusals: list[str] = []

        def attempt(change: Callable[[Store, int], Any], run: int) -> Any:
            try:
                return change(self.store, run)
            except StorageError as error:
                refusals.append(str(error))

        yield attempt
        if refusals:
            more = [f"and {len(refusals) - 5} more"] * (len(refusals) > 5)
            raise WorkbenchError("; ".join(refusals[:5] + more))

    @one_error()
    def edit(self, run: int, *, label: str | None = None, priority: int | None = None) -> None:
        from jobs.runtime.requests import check_priority

        runs.get(self.store, run)
        check_priority(priority or 0)
        given = {"label": label, "priority": priority}
        runs.update(
            self.store, run, **{k: value for k, value in given.items() if value is not None}
        )

    @one_error()
    def draw(self, run: int, rate: str | None = None, count: int = 30) -> list[Record]:
        """A random sample of the replies behind a rate that have no label yet."""
        return self._review(run).draw(rate, count)

    @one_error()
    def label(self, run: int, labels: Mapping[int, str | None] | str | Path) -> int:
        """Store labels, by the sample's number or from a file, and count them. None removes one."""
        from workbench.label_files import read_labels

        review = self._review(run)
        if isinstance(labels, str | Path):
            labels = read_labels(self.store, run, Path(labels).expanduser(), review.choices())
        review.label(labels)
        return len(labels)

    @one_error()
    def add_priority(self, run: int, by: int) -> int:
        """Returns the new priority. It is one transaction, so quick calls add up."""
        with self.store.write():
            priority: int = runs.get(self.store, run)["priority"] + by
            self.edit(run, priority=priority)
        return priority

    @one_error()
    def move(self, run: int, to: str) -> None:
        if to not in MOVES:
            raise UsageError(f"a run moves {', '.join(MOVES[:-1])} or {MOVES[-1]}")
        runs.move(self.store, run, to)

    def pause(self, paused: bool = True) -> None:
        """Start no more runs. Those that are running go on."""
        runs.set_paused(self.store, paused)
        if not paused:
            launcher.announce(self.home)

    @property
    def paused(self) -> bool:
        return bool(runs.control(self.store)["paused"])

    def workers(self) -> list[Record]:
        return launcher.living(self.home)

    def backup(self, destination: str | Path) -> Path:
        from jobs.runtime import storage

        return storage.back_up(self.home, Path(destination))

    @one_error()
    def export(self, *which: int | str, out: str | Path, models: bool = False) -> Path:
        """Write these runs, and those that they build on, as one file for `import_runs`."""
        from workbench.archive.writing import write_archive

        path = Path(out).expanduser().absolute()
        write_archive(self.home, self._chosen(which, [Status.DONE]), path, models)
        return path

    @one_error()
    def import_runs(self, file: str | Path) -> list[int]:
        """Add all the runs of an exported file, or none. Returns their new ids."""
        from workbench.archive.reading import read_archive

        return read_archive(self.home, Path(file).expanduser())

    @one_error()
    def report(self, *which: int | str, out: str | Path, each_seed: bool = False) -> Path:
        """Write one self-contained HTML page, and return its path.

        That is `out`, unless a file other than an earlier report of these runs has that name.
        """
        from workbench.reporting import write_report

        return write_report(self, which, Path(out).expanduser().absolute(), each_seed)

    def probe(self, *texts: str, model: str, **options: Any) -> list[Record]:
        """Each text's token probabilities: see `Prober.read`. The model stays loaded."""
        from workbench.probing import Prober

        self._prober = self._prober or Prober(self)
        return self._prober.read(texts, model, **options)
