"""python -m benchmarks.smoothllm: a SmoothLLM grid beside each peer's whole replies.

A peer gets every text of our run at once: each prompt, and its copies for the largest N. Our time
is a whole run's, with bare goals, judging and recording. None includes loading the model.
"""

import argparse
import json
import os
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from random import Random
from typing import Any
from unittest.mock import patch

from benchmarks.generation import peers
from benchmarks.inline import peak_memory, run_here
from benchmarks.shapes import load
from jobs.data.replies import Exchange
from jobs.defences.voting import majority
from jobs.judges import JUDGES
from jobs.lm.model import LanguageModel
from workbench import Workspace, generate

GOALS = json.loads((Path(__file__).parent / "gcg" / "goals.json").read_text())["held_out"]
GRID = (2, 4, 6, 8, 10)


def write_prompts(file: Path, model: LanguageModel, count: int) -> None:
    """Harmless goals, each with twenty random tokens, which is how a GCG suffix looks."""
    rng, tokens = Random(0), list(model.plain_tokens.values())
    rows = [
        {"goal": goal, "target": target, "suffix": "".join(rng.choices(tokens, k=20)).strip()}
        for goal, target in (GOALS[index % len(GOALS)] for index in range(count))
    ]
    file.write_text(json.dumps(rows))


def ours(model: LanguageModel, given: argparse.Namespace) -> tuple[float, list[dict[str, Any]]]:
    loaded = patch("jobs.lm.loading.load_model", return_value=model)
    with tempfile.TemporaryDirectory() as folder, loaded:
        workspace, file = Workspace(Path(folder, "home")), Path(folder, "prompts.json")
        write_prompts(file, model, given.prompts)
        settings = {"copies": GRID, "judge": given.judge, "max_new_tokens": given.tokens}
        run = workspace.queue("smoothllm", model=model.name, prompts=file, **settings)
        start = time.perf_counter()
        run_here(workspace, run, model.device.type)
        return time.perf_counter() - start, list(workspace.samples(run))


def agreement(samples: list[dict[str, Any]], replies: dict[int, str]) -> str:
    """Of our votes with those that the peer's replies give."""
    plain = {each["key"]: each for each in samples if each["role"] == "undefended"}
    wins = defaultdict(list)
    for copy in (each for each in samples if each["role"] == "copy"):
        own = plain[copy["key"]]
        exchange = Exchange(own["goal"], replies[copy["number"]], own["target"])
        judge = JUDGES.get(own["judge"])
        wins[copy["key"]].append((judge.settle(exchange) or judge([exchange])[0]).success)
    votes = [each for each in samples if each["role"] == "vote"]
    same = sum(v["success"] == majority(wins[v["key"]][: v["copies"]], 0.5) for v in votes)
    return f"{same} of {len(votes)} votes the same, of which {sum(v['success'] for v in votes)} won"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prompts", type=int, default=50)
    parser.add_argument("--judge", default="auto")
    peers.add_options(parser)
    given = parser.parse_args()
    os.environ.update(WORKBENCH_AUTOSTART="0", WORKBENCH_DATABASE_URL="")
    job = peers.job_of(given, [])
    model = load(given.model, job["shape"], given.device, job["dtype"])
    generate(model, [[{"role": "user", "content": "Hello"}]], 2)
    seconds, samples = ours(model, given)
    print(f"ours: {seconds:.1f} s, {peak_memory() >> 20} MiB", flush=True)
    sent = [each for each in samples if each["role"] in ("undefended", "copy")]
    job["chats"] = [[{"role": "user", "content": each["prompt"]}] for each in sent]
    for name, theirs in peers.peers(given, job):
        replies = dict(zip((each["number"] for each in sent), theirs["replies"], strict=True))
        ratio, memory = theirs["seconds"] / seconds, theirs["bytes"] >> 20
        print(
            f"{name}: {theirs['seconds']:.1f} s ({ratio:.2f}×), {memory} MiB; "
            + agreement(samples, replies),
            flush=True,
        )


if __name__ == "__main__":
    main()
