"""python -m benchmarks.workbench: the TUI, `list` and the queue on a large workspace.

The TUI runs in a pseudo-terminal while a job writes. A key is timed from when it is sent until
the text that it asks for has been drawn. The workspace is a temporary one.
"""

import argparse
import os
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median, quantiles
from typing import Any, NamedTuple
from unittest.mock import patch

import psutil

from benchmarks.inline import run_here
from benchmarks.soak import ENVIRONMENT
from benchmarks.workbench_data import STEPS, SWEEP, fill
from benchmarks.workbench_terminal import Terminal
from db import rows
from db.models import Sample
from jobs.runtime import launcher
from jobs.runtime.recorder import Recorder
from workbench import Workspace

RUNS, SAMPLES = 10_000, 1_000_000
REPEATS = 5
PAUSE = 0.12  # seconds between keys
IDLE = 9  # seconds
DOWN, ENTER, ESCAPE = "j", "\r", "\x1b"
RECORDING = ("metric", "sample", "tokens", "keep", "summarise", "progress", "save")


class Figure(NamedTuple):
    what: str
    values: list[float]
    unit: str
    target: float | None = None
    cpu: float | None = None  # for each value, in its unit

    def cells(self) -> list[str]:
        def written(value: float | None) -> str:
            return (
                ""
                if value is None
                else f"{value:.{0 if self.unit in ('ms', 'MiB') else 2}f} {self.unit}"
            )

        high = quantiles(self.values, n=10, method="inclusive")[-1] if self.values[1:] else None
        middle = median(self.values)
        met = "" if self.target is None else "yes" if middle < self.target else "NO"
        return [self.what, *map(written, (middle, high, self.cpu, self.target)), met]


def _cpu(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def first_screen(workspace: Workspace, newest: int) -> Figure:
    seconds, cpu = [], []
    for _ in range(REPEATS):
        with Terminal(workspace.home) as terminal:
            seconds.append(terminal.until(f"trial {newest - 1}"))
            cpu.append(_cpu(terminal.process))
    return Figure("First screen", seconds, "s", 1, median(cpu))


def listing(workspace: Workspace) -> Figure:
    command, seconds = launcher.python("workbench", "list"), []
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    for _ in range(REPEATS):
        began = time.perf_counter()
        subprocess.run(command, env=workspace.home.environment(), capture_output=True, check=True)
        seconds.append(time.perf_counter() - began)
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return Figure("workbench list", seconds, "s", 0.4, cpu / REPEATS)


def _pressing(
    terminal: Terminal, what: str, keys: Iterable[tuple[str, str]], then: str = ""
) -> Figure:
    """Each key comes with the text that answers it. `then` undoes it, and is not timed."""
    terminal.rest(0.3)
    before, taken = _cpu(terminal.process), []
    for key, answer in keys:
        taken.append(1000 * terminal.press(key).until(answer))
        terminal.press(then).rest(PAUSE * (3 if then else 1))
    cpu = 1000 * (_cpu(terminal.process) - before) / len(taken)
    return Figure(f"Key: {what}", taken, "ms", 50, cpu)


def _idle(process: psutil.Process, what: str, wait: Callable[[float], None]) -> Figure:
    wait(1)
    before = _cpu(process)
    wait(IDLE)
    return Figure(f"Idle: {what}", [100 * (_cpu(process) - before) / IDLE], "% of a core", 2)


def browsing(terminal: Terminal, newest: int, small: int, large: int) -> Iterator[Figure]:
    """It starts on the running run. Below that are the sweeps, each under its heading."""
    press = partial(_pressing, terminal)

    def waiting(what: str, keys: str, answer: str) -> Figure:
        terminal.rest(0.3)
        return Figure(f"{what} {large:,} samples", [terminal.press(keys).until(answer)], "s")

    def walk(sweeps: range, answer: Callable[[int], str]) -> Iterator[tuple[str, str]]:
        for sweep in sweeps:
            runs = range(newest - sweep * SWEEP, newest - (sweep + 1) * SWEEP, -1)
            yield from [(DOWN, f"sweep {sweep} · "), *((DOWN, answer(run)) for run in runs)]

    yield Figure("All runs listed", [terminal.until(f"{newest + 1:,} runs")], "s")
    yield _idle(terminal.process, "TUI, showing the job", terminal.rest)
    yield press("next run", walk(range(4), "Run {} ".format))
    yield press("the same, to its chart", walk(range(4, 8), lambda run: f"done in {run % 50}s"))
    terminal.press("g" + DOWN * 2).until(f"done in {newest % 50}s")
    yield _idle(terminal.process, "TUI, showing an old run", terminal.rest)
    tabs = {"2": "1/[0-9] ›", "4": "likeliest", "5": "logged", "6": "Results", "1": "done in"}
    yield press("another tab", [*tabs.items()] * 4)

    yield press("open or close help", [("?", "Moving"), ("q", "Overview")] * 5)
    yield press("open the form", [("n", "More settings")] * 5, then=ESCAPE)
    terminal.press("3").until("key-0 ")
    yield press("a run's samples", [("j", f" {small:,} samples"), ("k", "so far")] * 8)

    terminal.press(ENTER + "4").until(f"step {STEPS - 1}")
    yield press("earlier token table", ((",", f"step {STEPS - n} ") for n in range(2, 22)))
    terminal.press("3").until("key-0 ")
    yield press("next sample", ((DOWN, f"tuned key-{n} ") for n in range(1, 21)))
    yield waiting("Sort", "o", f"so far(?s:.)*{large:,} samples(?! so)")
    terminal.press("oo").until("key-0 ")
    yield waiting("Search", "/kitchen" + ENTER, f"of {large:,} samples,")
    terminal.press("\t/").until("words, flagged")
    typed = "kind=critic"
    letters = [(letter, f"Runs · {typed[: n + 1]} ") for n, letter in enumerate(typed)]
    yield press("a letter of a run filter", letters)
    yield Figure("Memory of the TUI", [terminal.process.memory_info().rss / 2**20], "MiB")


def claiming(workspace: Workspace) -> Figure:
    ended = [workspace.wait(workspace.queue("counting", steps=1))[0] for _ in range(REPEATS)]
    return Figure("Queued run claimed", [run["started"] - run["created"] for run in ended], "s", 1)


def recording(workspace: Workspace) -> Figure:
    """A small DPGAN computes least for each row that it stores, so it is the hardest case.

    Counted: all the time that the run spends in the recorder, and the CPU time of its commits.
    """
    import jobs.experiments.dpgan.run  # noqa: F401 (loading torch is no part of the run)

    spent: list[float] = []

    def timed(method: Callable[..., Any], clock: Callable[[], float]) -> Callable[..., Any]:
        def wrapped(*args: Any, **named: Any) -> Any:
            began = clock()
            result = method(*args, **named)
            spent.append(clock() - began)
            return result

        return wrapped

    clocks = dict.fromkeys(RECORDING, time.perf_counter) | {"_commit": time.thread_time}
    run = workspace.queue("dpgan", rounds=20, device="cpu")
    with ExitStack() as patches:
        for name, clock in clocks.items():
            patches.enter_context(
                patch.object(Recorder, name, timed(getattr(Recorder, name), clock))
            )
        began = time.perf_counter()
        run_here(workspace, run)
    return Figure("Recording", [100 * sum(spent) / (time.perf_counter() - began)], "% of a run", 2)


def measure(workspace: Workspace, runs: int, samples: int) -> Iterator[Figure]:
    fill(workspace.store, runs, samples)
    small, large = (rows.count(workspace.store, Sample, run) for run in (1, runs))
    launcher.start(workspace.home, "--cpu-slots", "2")
    try:
        worker = psutil.Process(workspace.workers()[0]["pid"])
        yield _idle(worker, "worker", time.sleep)
        job = workspace.queue("counting", steps=10**6, pause=0.1)
        while not workspace.peek(job)["progress"]:
            time.sleep(0.1)
        yield first_screen(workspace, runs)
        with Terminal(workspace.home) as terminal:
            yield from browsing(terminal, runs, small, large)
        yield listing(workspace)
        yield claiming(workspace)
        workspace.cancel(job)
    finally:
        launcher.stop(workspace.home)
    yield recording(workspace)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.parse_args()
    os.environ.update(ENVIRONMENT, WORKBENCH_DATABASE_URL="", HF_HUB_DISABLE_PROGRESS_BARS="1")
    widths = (38, 17, 9, 8, 17, 3)

    def say(cells: Iterable[str]) -> None:
        print("|", " | ".join(map(str.ljust, cells, widths)), "|", flush=True)

    print(f"{RUNS:,} runs and {SAMPLES:,} samples\n")
    say(["", "Median", "90th pct.", "CPU time", "Target", "Met"])
    say("-" * width for width in widths)
    with tempfile.TemporaryDirectory() as folder, Workspace(Path(folder)) as workspace:
        for figure in measure(workspace, RUNS, SAMPLES):
            say(figure.cells())


if __name__ == "__main__":
    main()
