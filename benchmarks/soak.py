"""python -m benchmarks.soak: many short runs on two slots, while workers and jobs are killed.

It uses a workspace of its own. With --postgres, give it an empty database too.
"""

import argparse
import os
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import redirect_stdout, suppress
from pathlib import Path
from random import Random
from typing import Any

import psutil

from benchmarks.inline import recorded, run_here, search_path
from db import runs
from jobs.runtime import launcher
from workbench import Workspace

ENVIRONMENT = {
    "WORKBENCH_AUTOSTART": "0",
    "WORKBENCH_CHARTS": "0",
    "WORKBENCH_EXPERIMENTS": "counting=benchmarks.counting",
    "PYTHONPATH": search_path(),
}
STEPS, PAUSE = 6, 0.05


def soak(folder: Path, url: str | None, count: int, kills: int, seed: int) -> dict[str, Any]:
    """SQLite gets one worker with two slots. Postgres gets two hosts with one each."""
    workspace, rng = Workspace(folder / "soak", url), Random(seed)
    seeds = {"seed": range(count)}
    ids = workspace.sweep("counting", seeds, steps=STEPS, pause=PAUSE)
    hosts = {"one": 1, "two": 1} if url else {"one": 2}

    def start(host: str) -> psutil.Popen:
        return psutil.Popen(
            launcher.python("workbench", "worker", "run", "--cpu-slots", hosts[host]),
            env=workspace.home.environment() | {"WORKBENCH_HOST": host},
            stderr=subprocess.DEVNULL,
        )

    began, killed = time.monotonic(), Counter[str]()
    workers = {host: start(host) for host in hosts}
    try:
        while pending := sum(runs.counts(workspace.store).values()):
            time.sleep(rng.uniform(0.05, 0.3))
            if time.monotonic() - began > 60 + 5 * count:
                raise TimeoutError(f"{pending} runs are left")
            # Spread over the queue, so that all are spent before it ends.
            if killed.total() >= min(kills, kills * (count - pending + 1) / (0.9 * count)):
                continue
            host = rng.choice(list(workers))
            if not (jobs := workers[host].children()):
                continue
            if rng.random() < 0.3:
                workers[host].kill()
                workers[host].wait()
                workers[host] = start(host)
                killed["workers"] += 1
            else:
                with suppress(psutil.NoSuchProcess):
                    rng.choice(jobs).kill()
                    killed["jobs"] += 1
    finally:
        for worker in workers.values():
            worker.terminate()
            worker.wait()
    seconds = time.monotonic() - began

    unbroken = Workspace(folder / "unbroken")
    references = unbroken.sweep("counting", seeds, steps=STEPS)
    with redirect_stdout(None):
        for reference in references:
            run_here(unbroken, reference)
    pairs = zip(ids, references, strict=True)
    return {
        "killed": dict(killed),
        "done": len(workspace.runs("done")),
        "resumed": sum(run["attempt"] > 1 for run in workspace.runs()),
        "equal": sum(recorded(workspace, a) == recorded(unbroken, b) for a, b in pairs),
        "integrity": integrity(workspace),
        "seconds": round(seconds),
    }


def integrity(workspace: Workspace) -> str:
    sql = workspace.store.database.execute_sql
    if not workspace.home.url:
        faults = sql("PRAGMA foreign_key_check").fetchall()
        return str(faults or sql("PRAGMA integrity_check").fetchone()[0])
    # amcheck raises at the first fault in an index, or between an index and its table.
    sql("CREATE EXTENSION IF NOT EXISTS amcheck")
    sql(
        "SELECT bt_index_check(indexrelid, true) FROM pg_index JOIN pg_class c ON c.oid = indrelid"
        " WHERE c.relnamespace = 'public'::regnamespace"
    )
    return "ok"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", metavar="URL")
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    os.environ.update(ENVIRONMENT, WORKBENCH_DATABASE_URL="")
    with tempfile.TemporaryDirectory() as folder:
        result = soak(Path(folder), given.postgres, given.runs, given.kills, given.seed)
    print(result)
    raise SystemExit(result["equal"] != given.runs or result["integrity"] != "ok")


if __name__ == "__main__":
    main()
