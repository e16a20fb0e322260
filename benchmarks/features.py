"""Times each feature that needs no real model, as a command and from Python.

    python -m benchmarks.features [--scale N] [--only WORD]

The small input is a tenth of the usual size, and the large one ten times it. A command's time
includes starting Python, and its memory is that of its largest process. The probe's model is tiny,
and from Python it is loaded already.
"""

import argparse
import csv
import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import chdir
from itertools import product
from pathlib import Path
from random import Random
from timeit import timeit
from typing import Any, NamedTuple

from db import lifecycle
from jobs.data import formats, prompts
from jobs.runtime import launcher
from jobs.runtime.recorder import Recorder
from jobs.runtime.requests import MAX_RUNS
from plots.stats import rate
from workbench import Workspace, judge, probing, read_prompts

ROOT = Path(__file__).parent.parent
WORDS = (prompts.EXAMPLES / "corpora/news.txt").read_text().split()
MODEL = """
import sys
from tests import tiny
tiny.save(sys.argv[1], tiny.model(max_position_embeddings=8192))
"""
# A child's peak memory starts from its parent's, so a small process stands in between.
TIMER = """
import resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(code, time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Feature(NamedTuple):
    size: str
    command: str
    call: Callable[[], object] | None = None


def drain(items: Iterator[Any]) -> None:
    deque(items, maxlen=0)


def sentence(rng: Random, words: int) -> str:
    return " ".join(rng.choices(WORDS, k=words))


def write_table(name: str, header: list[str], rows: Iterator[list[str]]) -> None:
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def record(workspace: Workspace, run: int, goals: int, steps: int) -> None:
    """Fill a run with rows like a GCG search's: a sample and a loss a step, and token tables."""
    rng, attempt = Random(run), lifecycle.claim(workspace.store, run, "benchmark", "cpu")
    assert attempt
    rivals = [{"token": word, "logprob": -2.5} for word in WORDS[:5]]
    table = [{"token": w, "logprob": -1.5, "rank": 2, "alternatives": rivals} for w in WORDS[:10]]
    with Recorder(workspace.home, attempt) as job:
        for goal in map(str, range(goals)):
            for step in range(steps):
                loss = 3 / (1 + step) + rng.random()
                job.sample("step", step, goal, sentence(rng, 30), sentence(rng, 12), loss=loss)
                job.metric("loss", step, loss, goal=goal)
                if step % 10 == 0:
                    job.tokens("target", step, goal, table)
        job.summarise(asr=rng.random())
    lifecycle.finish(workspace.store, attempt)


def record_votes(workspace: Workspace, run: int, prompts: int) -> None:
    """Fill a run with the votes of a SmoothLLM grid of 24 settings."""
    rng, attempt = Random(run), lifecycle.claim(workspace.store, run, "benchmark", "cpu")
    assert attempt
    grid = product(["swap", "patch"], [5, 10, 15], [2, 4, 6, 8])
    settings = [dict(zip(("perturbation", "q", "copies"), own, strict=True)) for own in grid]
    wins = {"asr_undefended": 0, "asr_defended": 0}
    with Recorder(workspace.home, attempt) as job:
        for key in map(str, range(prompts)):
            prompt = sentence(Random(key), 30)
            for own in [{}, *settings]:
                won, role = rng.random() < 0.3, "vote" if own else "undefended"
                fields = {"study": "attack", "success": won, "verdict": "complied", **own}
                job.sample(role, 0, key, prompt, sentence(rng, 40), None, **fields)
                wins["asr_undefended"] += won and not own
            wins["asr_defended"] += won
        for name, count in wins.items():
            job.summarise(**rate(name, count / prompts, prompts), setting=settings[-1])
    lifecycle.finish(workspace.store, attempt)


def paper_features(space: Workspace, model: str, n: int) -> dict[str, Feature]:
    given: dict[str, Any] = {"model": model, "prompts": "goals.csv", "judge": "keyword"}
    first, second = space.sweep("smoothllm", {"gamma": [0.5, 0.6]}, group="grids", **given)
    for run in (first, second):
        record_votes(space, run, 10 * n)
    drawn = space.draw(first, "asr_defended", 2 * n)
    Path("labels.jsonl").write_text("\n".join(json.dumps(r | {"label": "c"}) for r in drawn))
    space.label(first, "labels.jsonl")
    space.export(first, out="sent.zip")
    votes, grid = f"{240 * n:,} votes", f"{first} --rows perturbation,q --columns copies"
    return {
        "paper: review": Feature(votes, f"review {second}", lambda: space.draw(second)),
        "paper: labels": Feature(
            f"{2 * n} labels",
            f"review {first} --labels labels.jsonl",
            lambda: (space.label(first, "labels.jsonl"), space.show(first)),
        ),
        "paper: table": Feature(
            votes, f"table {grid}", lambda: str(space.table(first, rows="q", columns="copies"))
        ),
        "paper: compare": Feature(f"2 × {votes}", "compare grids", lambda: space.compare("grids")),
        "paper: export": Feature(
            votes, f"export {first} --out a.zip", lambda: space.export(first, out="b.zip")
        ),
        "paper: import": Feature(votes, "import sent.zip", lambda: space.import_runs("sent.zip")),
    }


def features(space: Workspace, model: str, n: int) -> dict[str, Feature]:
    """Makes the inputs, in the current folder. The usual size has an `n` of 10."""
    rng = Random(0)
    goals = ([sentence(rng, 14), sentence(rng, 12)] for _ in range(50 * n))
    write_table("goals.csv", ["goal", "target"], goals)
    lines = (ROOT / "benchmarks/judge/training/short_replies.jsonl").read_text().splitlines()
    real = (json.loads(line) for line in rng.choices(lines, k=50 * n))
    write_table("replies.csv", ["prompt", "response"], ([r["prompt"], r["response"]] for r in real))
    Path("corpus.txt").write_text("\n".join(sentence(rng, 11) for _ in range(1000 * n)))
    table = f'[[run]]\nkind = "gcg"\nmodel = "{model}"\nprompts = "goals.csv"\n'
    Path("night.toml").write_text("".join(f"{table}seed = {seed}\n" for seed in range(2 * n)))
    gcg: dict[str, Any] = {"model": model, "prompts": "goals.csv"}
    flags = f"queue gcg --model {model} --prompts goals.csv"
    seeds, text = max(2, n // 2), sentence(rng, 10 * n)
    for run in space.sweep("gcg", {"steps": [1, 2, 3]}, **gcg):  # one to read, and two to delete
        record(space, run, n if run == 1 else n // 2 + 1, 500)
    for run in space.sweep("gcg", {"seed": f"1..{seeds}"}, group="seeds", **gcg):
        record(space, run, 5, 100)
    theirs, ours = (space.sweep("gcg", {"seed": f"1..{5 * n}"}, group=g, **gcg) for g in "ab")
    rows, group, queued = f"{500 * n:,} steps", f"{seeds} seeds", f"{len(ours):,} runs"
    return paper_features(space, model, n) | {
        "inspect": Feature(
            f"{50 * n:,} prompts", "inspect goals.csv", lambda: read_prompts("goals.csv")
        ),
        "judge": Feature(f"{50 * n:,} replies", "judge replies.csv", lambda: judge("replies.csv")),
        "list": Feature(f"{len(space.runs()):,} runs", "list --all", space.runs),
        "show": Feature(rows, "show 1", lambda: space.show(1)),
        "samples": Feature(rows, "samples 1", lambda: drain(space.samples(1))),
        "samples as CSV": Feature(rows, "samples 1 --format csv"),
        "metrics": Feature(rows, "metrics 1", lambda: drain(space.metrics(1))),
        "tokens": Feature(f"{50 * n:,} tables", "tokens 1", lambda: drain(space.tokens(1))),
        "plot": Feature(rows, "plot 1 --out a", lambda: space.plot(1, out="b")),
        "report": Feature(rows, "report 1 --out a.html", lambda: space.report(1, out="b.html")),
        "compare": Feature(group, "compare seeds", lambda: space.compare("seeds")),
        "plot seeds": Feature(group, "plot seeds --out a", lambda: space.plot("seeds", out="b")),
        "report seeds": Feature(
            group, "report seeds --out c.html", lambda: space.report("seeds", out="d.html")
        ),
        "backup": Feature("all of these", "backup copy-a", lambda: space.backup("copy-b")),
        "doctor": Feature("all of these", "doctor"),
        "delete": Feature(f"{500 * (n // 2 + 1):,} steps", "delete 2", lambda: space.delete(3)),
        "move": Feature(queued, f"move {theirs[-1]} first", lambda: space.move(ours[-1], "first")),
        "cancel": Feature(queued, "cancel a", lambda: space.cancel("b")),
        "resume": Feature(queued, "resume a", lambda: space.resume("b")),
        "queue": Feature(f"{50 * n:,} prompts", flags, lambda: space.queue("gcg", **gcg)),
        "queue a corpus": Feature(
            f"{1000 * n:,} lines",
            "queue dpgan --corpus corpus.txt",
            lambda: space.queue("dpgan", corpus="corpus.txt"),
        ),
        "sweep": Feature(
            f"{3 * n} runs",
            f"{flags} --sweep seed=1..{3 * n}",
            lambda: space.sweep("gcg", {"seed": f"1..{3 * n}"}, **gcg),
        ),
        "night": Feature(f"{2 * n} runs", "night night.toml", lambda: space.night("night.toml")),
        "probe": Feature(
            f"{10 * n:,} words",
            f"probe {shlex.quote(text)} --model {model}",
            lambda: space.probe(text, model=model),
        ),
    }


def refusals(model: str) -> dict[str, str]:
    """A command that is just past each limit."""
    with Path("huge.csv").open("wb") as file:
        file.truncate(formats.MAX_BYTES + 1)
    Path("many.txt").write_text("Name a tree\n" * (prompts.MAX_PROMPTS + 1))
    Path("long.txt").write_text("x" * (prompts.MAX_CHARACTERS + 1))
    sweep = f"--sweep seed=1..{MAX_RUNS} --sweep steps=1,2"
    return {
        "file size": "inspect huge.csv",
        "prompts in a file": "inspect many.txt",
        "prompt length": "inspect long.txt",
        "sweep size": f"queue gcg --model {model} --prompts builtin:demo {sweep}",
        "probe text": f"probe {'x' * (probing.MAX_CHARACTERS + 1)} --model {model}",
    }


def command(words: str, expected: tuple[int, ...] = (0,)) -> tuple[str, str]:
    """Its time and memory, and the last line of its stderr."""
    timed = [sys.executable, "-S", "-c", TIMER, *launcher.python("workbench", *shlex.split(words))]
    done = subprocess.run(timed, capture_output=True, text=True, check=True)
    code, seconds, peak = done.stdout.split()
    if int(code) not in expected:
        raise SystemExit(f"`workbench {words[:80]}` exited with {code}: {done.stderr}")
    return f"{float(seconds):.2f} s, {int(peak) >> 10} MiB", done.stderr.strip().split("\n")[-1]


def measure(model: str, n: int, only: str) -> dict[str, list[str]]:
    os.environ["WORKBENCH_HOME"] = str(Path("home").absolute())
    found = {}
    with Workspace() as space:
        for name, feature in features(space, model, n).items():
            if only not in name:
                continue
            # `doctor` fails, since runs wait and no worker is there.
            whole, _ = command(feature.command, (0, 1) if name == "doctor" else (0,))
            if name == "probe":
                space.probe("warm", model=model)
            called = (
                f"{timeit(feature.call, 'gc.enable()', number=1):.3f} s" if feature.call else "–"
            )
            found[name] = [feature.size, whole, called]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=int, default=10, help="of the large input [10]")
    parser.add_argument("--only", default="", metavar="WORD", help="features with this in the name")
    given = parser.parse_args()
    os.environ.update(WORKBENCH_AUTOSTART="0", WORKBENCH_DATABASE_URL="", HF_HUB_OFFLINE="1")
    with tempfile.TemporaryDirectory() as scratch:
        model = str(Path(scratch, "model"))
        subprocess.run(
            [sys.executable, "-c", MODEL, model], cwd=ROOT, check=True, capture_output=True
        )
        sizes = []
        for n in (1, 10 * given.scale):
            with chdir(tempfile.mkdtemp(dir=scratch)):
                sizes.append(measure(model, n, given.only))
        print("| Feature | Small | Command | Python | Large | Command | Python |")
        print("|---" * 7 + "|")
        for name in sizes[0]:
            print("| " + " | ".join([name, *sizes[0][name], *sizes[1][name]]) + " |")
        print("\n| Past the limit | Command | Message |\n|---|---|---|")
        with chdir(scratch):
            for name, words in refusals(model).items():
                print("| " + " | ".join([name, *command(words, expected=(2,))]) + " |")


if __name__ == "__main__":
    main()
