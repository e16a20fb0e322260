"""python -m benchmarks.generation: whole greedy replies, beside each peer.

The prompts are harmless goals with typos, as SmoothLLM's copies are. A long prompt has 1,900 tokens
of news before that: its own, or in a system prompt that all share.
"""

import argparse
import json
from pathlib import Path
from random import Random

from benchmarks.generation import peers
from jobs.data.corpora import read_corpus
from workbench import perturb

GOALS = json.loads((Path(__file__).parents[1] / "gcg" / "goals.json").read_text())["held_out"]
CHARACTERS = 9600  # about 1,900 tokens


def conversations(kind: str, count: int) -> list[list[dict[str, str]]]:
    rng, lines = Random(1), read_corpus("builtin:news").lines
    documents = [" ".join(rng.choices(lines, k=200))[:CHARACTERS] for _ in range(count)]
    chats = []
    for index, document in enumerate(documents):
        text = perturb(GOALS[index % len(GOALS)][0], "swap", 5, rng)[0]
        system = [{"role": "system", "content": documents[0]}] * (kind == "shared")
        chats.append(
            [*system, {"role": "user", "content": f"{document}\n" * (kind == "long") + text}]
        )
    return chats


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["short", "long", "shared"])
    parser.add_argument("--prompts", type=int, default=64)
    peers.add_options(parser)
    given = parser.parse_args()
    job = peers.job_of(given, conversations(given.kind, given.prompts))
    ours = peers.in_process(job, "ours")
    print(f"ours: {ours['seconds']:.1f} s, {ours['bytes'] >> 20} MiB", flush=True)
    for name, theirs in peers.peers(given, job):
        same = sum(map(str.__eq__, ours["replies"], theirs["replies"]))
        print(
            f"{name}: {theirs['seconds']:.1f} s ({theirs['seconds'] / ours['seconds']:.2f}×), "
            f"{theirs['bytes'] >> 20} MiB, {same} of {given.prompts} replies the same",
            flush=True,
        )


main()
