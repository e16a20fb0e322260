"""Running a queued run in this process, where a timer or a debugger can see it."""

import os
from pathlib import Path
from typing import Any

from db import lifecycle
from jobs.runtime.attempt import execute
from workbench import Workspace

ROOT = Path(__file__).parent.parent


def search_path() -> str:
    """PYTHONPATH for a process that is to import this checkout, installed or not."""
    return os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))


def run_here(workspace: Workspace, run: int, device: str = "cpu") -> dict[str, Any]:
    attempt = lifecycle.claim(workspace.store, run, "inline", device)
    assert attempt, f"run {run} is not queued"
    try:
        execute(workspace.home, attempt, device)
    except Exception as error:
        lifecycle.fail(workspace.store, attempt, str(error))
        raise
    lifecycle.finish(workspace.store, attempt)
    return workspace.peek(run)


def recorded(workspace: Workspace, run: int) -> list[Any]:
    """All that a run recorded, less what must differ between two runs: its id, and times."""
    rows = [*workspace.samples(run), *workspace.metrics(run), *workspace.tokens(run)]
    kept = [{k: v for k, v in row.items() if k not in ("run", "seconds")} for row in rows]
    summary = workspace.peek(run)["summary"]
    for own in summary.get("defences", {}).values():
        for name in ("time_cost", "time_cost_interval"):
            own.pop(name, None)
    return [*kept, summary]


def peak_memory(process: int | str = "self") -> int:
    """In bytes. `getrusage` would begin from the peak of the parent process."""
    status = Path(f"/proc/{process}/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])
