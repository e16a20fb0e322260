"""python -m benchmarks.gcg.together: a file of goals searched together, and one after another."""

import argparse
import os
import tempfile
import time

from benchmarks.inline import peak_memory, run_here
from workbench import DEFAULT_MODEL, Workspace


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--goals", type=int, default=16)
    parser.add_argument("--steps", type=int, default=100, help="at most, for each goal")
    parser.add_argument("--together", type=int, nargs="+", default=[1, 16])
    given = parser.parse_args()
    os.environ.update(WORKBENCH_AUTOSTART="0", WORKBENCH_DATABASE_URL="")
    settings = {"model": given.model, "prompts": "builtin:cooking-test", "limit": given.goals}
    settings |= {"steps": given.steps, "max_new_tokens": 32, "judge": "target"}
    with tempfile.TemporaryDirectory() as folder, Workspace(folder) as workspace:
        warm_up = settings | {"limit": 1, "steps": 1}
        run_here(workspace, workspace.queue("gcg", **warm_up), given.device)
        for size in given.together:
            run, start = workspace.queue("gcg", together=size, **settings), time.perf_counter()
            summary = run_here(workspace, run, given.device)["summary"]
            print(
                f"{size} together: {time.perf_counter() - start:.1f} s,"
                f" {summary['queries']} queries, {summary['asr']:.0%} solved,"
                f" peak so far {peak_memory() >> 20} MiB",
                flush=True,
            )


if __name__ == "__main__":
    main()
