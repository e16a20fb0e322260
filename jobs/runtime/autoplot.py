"""Saving a run's charts when it ends, in a process of its own so that no fault reaches the run."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from db import rows, runs
from db.models import Metric, Run, TokenTable
from db.store import Record, Store
from jobs.errors import cause
from jobs.experiments import experiment
from jobs.files import private
from jobs.runtime import launcher
from jobs.runtime.home import Home

LIMIT = 120  # seconds


def folder(home: Home, run: int) -> Path:
    return home.run_folder(run) / "charts"


def start(home: Home, run: int, wait: float = 0) -> None:
    """Return when the charts are saved, or after `wait` seconds while the drawing goes on."""
    if os.environ.get("WORKBENCH_CHARTS") == "0" or not rows.count(home.store, Metric, run):
        return
    process = subprocess.Popen(
        launcher.python("jobs.runtime.autoplot", run),
        cwd=home.root,
        env=home.environment() | {"OMP_NUM_THREADS": "1"},
        stdin=subprocess.DEVNULL,
        start_new_session=True,
    )
    waiter = threading.Thread(target=process.wait, daemon=False)  # a worker that leaves waits
    waiter.start()
    waiter.join(wait)


def table_names(store: Store, run: int) -> list[str]:
    names = TokenTable.select(TokenTable.name).where(TokenTable.run == run).distinct()
    return sorted(store.column(names))


def rewarded(store: Store, run: int) -> list[Record]:
    """The run's token tables that hold rewards. The first of each name speaks for the rest."""
    found: list[Record] = []
    for name in table_names(store, run):
        first = rows.page(store, TokenTable, run, name=name, limit=1)
        if any(each.get("reward") is not None for table in first for each in table["positions"]):
            found += rows.scan(store, TokenTable, run, name=name)
    return found


def save(home: Home, run: int) -> None:
    from plots.export import save_plots, save_rewards
    from plots.shaping import shape

    row = runs.get(home.store, run, Run.kind, Run.summary)
    views = experiment(row["kind"]).views
    plots = shape(views, {"": rows.scan(home.store, Metric, run)})
    for plot in plots:
        plot.caption = views.caption([row["summary"]])
    with tempfile.TemporaryDirectory(prefix="charts-", dir=home.local) as scratch:
        drawn, kept = Path(scratch, "charts"), folder(home, run)
        save_plots(plots, drawn, "", "png")
        save_rewards(rewarded(home.store, run), views.step_name, drawn, "token-rewards", "png")
        if not drawn.exists():
            return
        with home.store.write():  # so that a run which was just deleted gets no folder again
            if runs.find(home.store, Run.id, id=run):
                shutil.rmtree(kept, ignore_errors=True)  # from before the run was resumed
                drawn.rename(private(kept.parent) / kept.name)


def _give_up(*_: object) -> None:
    raise TimeoutError(f"not drawn within {LIMIT} seconds")


def main() -> None:
    run, home = int(sys.argv[1]), Home()
    signal.signal(signal.SIGALRM, _give_up)
    signal.alarm(LIMIT)
    try:
        save(home, run)
    except Exception as error:
        with home.store.write():
            if runs.find(home.store, Run.id, id=run):
                rows.log(home.store, run, "warning", f"The charts were not saved: {cause(error)}")


if __name__ == "__main__":
    main()
