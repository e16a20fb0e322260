"""python -m benchmarks.latency: how soon a queued run works, and a large list shows."""

import os
import tempfile
import time

from benchmarks.workbench_data import fill
from db import rows
from db.models import Sample
from jobs.runtime import launcher
from workbench import Workspace
from workbench.tui.query import Query
from workbench.tui.selection import Selection

RUNS = 10


def first_steps(workspace: Workspace) -> None:
    """From the end of one run to the next one's first stored step: its loss and gradient."""
    given = {"goal": "Why is the sky blue?", "target": "Dear friend,", "early_stop": False}
    ids = workspace.sweep(
        "gcg", {"seed": "1..3"}, steps=6, max_new_tokens=4, judge="keyword", **given
    )
    free = time.time()
    for run in ids:
        while not workspace.browser.latest_sample(run, "step"):
            time.sleep(0.1)
        which = "A new worker's first run" if run == ids[0] else "A later run"
        print(f"{which}: its first step after {time.time() - free:.1f} s", flush=True)
        free = workspace.wait(run)[0]["finished"]


def first_pages(workspace: Workspace) -> None:
    fill(workspace.store, RUNS, 1_000_000)
    count, role = rows.count(workspace.store, Sample, RUNS), workspace.browser.roles(RUNS)[0]
    for typed, by in (("", "score"), ("kitchen", ""), ("no-such-word", ""), ("kitchen", "score")):
        selection, start = Selection(RUNS, role, Query(typed), by), time.perf_counter()
        more = selection.read_on(workspace.browser)
        seconds, first = time.perf_counter() - start, selection.numbers[:50]
        while more:
            more = selection.read_on(workspace.browser)
        right = "right" if first == selection.numbers[:50] else "wrong"
        print(f"{count:,} samples, {typed!r} by {by!r}: first page in {seconds:.2f} s, {right}")


def main() -> None:
    os.environ["WORKBENCH_DATABASE_URL"] = ""
    for measure in (first_steps, first_pages):
        with tempfile.TemporaryDirectory() as folder, Workspace(folder) as workspace:
            try:
                measure(workspace)
            finally:
                launcher.stop(workspace.home)


if __name__ == "__main__":
    main()
