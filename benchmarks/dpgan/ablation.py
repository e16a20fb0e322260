"""python -m benchmarks.dpgan.ablation: each published fault, over three seeds and two sizes.

For each size and seed one generator is trained by maximum likelihood, and every arm starts from it.
The runs stay in the workspace, where they can be browsed.
"""

import argparse
import os
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from statistics import fmean
from typing import Any

from benchmarks.inline import run_here
from jobs.experiments.dpgan.settings import UNGUARDED
from workbench import Workspace

PAPERS = ("start_token", "lag", "sign", "no_gradient")
COLUMNS = ("bleu2", "distinct2", "repeats", "reward")


def faults(*names: str) -> dict[str, bool]:
    return {f"fault_{name}": True for name in names}


ARMS = {
    "safeguards": {},
    **{f"safeguards, {name}": faults(name) for name in ("lag", "argmax")},
    "no safeguards": UNGUARDED,
    **{f"no safeguards, {name}": UNGUARDED | faults(name) for name in PAPERS},
    "no safeguards, start_token and lag": UNGUARDED | faults("start_token", "lag"),
}


def carry_out(home: str, device: str, run: int) -> None:
    with Workspace(home) as workspace:
        run_here(workspace, run, device)


def row(workspace: Workspace, name: str, runs: Iterable[int]) -> str:
    summaries: list[dict[str, Any]] = [workspace.peek(run)["summary"] for run in runs]
    seconds = (f"{s['position2_token']} {s['position2_probability']:.2f}" for s in summaries)
    means = (f"{fmean(s[column] for s in summaries):.2f}" for column in COLUMNS)
    flagged = f"{sum('collapse_round' in s for s in summaries)} of {len(summaries)}"
    return f"| {' | '.join([name, ', '.join(seconds), *means, flagged])} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", help="a workspace for the runs")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cpu")
    parser.add_argument("--sizes", nargs="+", default=["3x128", "1x32"], help="LAYERSxWIDTH")
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time")
    given = parser.parse_args()
    os.environ.update(WORKBENCH_AUTOSTART="0", WORKBENCH_DATABASE_URL="")
    work = partial(carry_out, given.home, given.device)
    pool = ProcessPoolExecutor(given.jobs, get_context("spawn"))
    with Workspace(given.home) as workspace, pool:
        for size in given.sizes:
            queue = partial(workspace.queue, "dpgan", preset="small", corpus="coco", group=size)
            own = dict(zip(("layers", "width"), size.split("x"), strict=True))
            starts = [queue(**own | {"rounds": 0}, discriminator_steps=0, seed=s) for s in range(3)]
            list(pool.map(work, starts))
            arms = {
                name: [
                    queue(**own | arm, start=f"run:{start}/mle", seed=seed, label=name)
                    for seed, start in enumerate(starts)
                ]
                for name, arm in ARMS.items()
            }
            ended = {name: pool.map(work, runs) for name, runs in arms.items()}
            print(f"| {size} | second word | {' | '.join(COLUMNS)} | flagged |")
            print(row(workspace, "maximum likelihood alone", starts), flush=True)
            for name, runs in arms.items():
                list(ended[name])
                print(row(workspace, name, runs), flush=True)


if __name__ == "__main__":
    main()
