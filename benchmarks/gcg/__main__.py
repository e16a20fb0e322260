"""python -m benchmarks.gcg PART: our GCG beside nanoGCG, each in a fresh process, taking turns."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from benchmarks.gcg.environment import PEER_ENV, peer_command
from benchmarks.shapes import SHAPES

GOALS = json.loads(Path(__file__).with_name("goals.json").read_text())["per_step"]

Result = dict[str, Any]


class Bench:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.shared = {
            "model": options.model,
            "device": options.device,
            "dtype": "float32" if options.device == "cpu" else "bfloat16",
            "shape": SHAPES.get(options.shape),
            "threads": options.threads,
            "seed": options.seed,
        }

    def ours(self, goal: list[str], **job: Any) -> Result:
        return self._run([sys.executable, "-m", "benchmarks.gcg.ours"], goal, job)

    def peer(self, goal: list[str], config: Result, steps: int) -> Result:
        return self._run(
            peer_command(self.options.peer_env), goal, {"config": config, "steps": steps}
        )

    def _run(self, command: list[Any], goal: list[str], job: Result) -> Result:
        given = json.dumps(self.shared | {"goal": goal[0], "target": goal[1]} | job)
        done = subprocess.run(command, input=given, text=True, capture_output=True)
        if done.returncode:
            sys.exit(done.stderr)
        return json.loads(done.stdout)

    def step(self) -> None:
        """Classic search, for the same steps at the same width."""
        steps, width = self.options.steps, self.options.width or 128
        for goal in GOALS:
            peer = self.peer(goal, {"search_width": width}, steps=steps)
            config = {"search": "classic", "width": width, "steps": steps, "early_stop": False}
            ours = self.ours(goal, config=config | {"judge": "target", "max_new_tokens": 16})
            chosen = self.ours(goal, replay=peer["steps"])
            pairs = list(zip(peer["steps"], chosen["steps"], strict=True))
            say(
                f"{goal[1]!r}: nanoGCG {peer['seconds'] / steps:.2f} s a step",
                f"ours {ours['seconds'] / steps:.2f} s: {peer['seconds'] / ours['seconds']:.2f}×",
                f"on the peer's own candidates {peer['seconds'] / chosen['seconds']:.2f}×",
                f"same winner in {sum(a['winner'] == b['winner'] for a, b in pairs)} of {steps}",
                f"losses within {max(abs(a['loss'] - b['loss']) for a, b in pairs):.1e}",
                f"{ours['share_of_peak']:.0%} of the arithmetic peak",
                f"peak memory {peer['peak_bytes'] >> 20} MiB and {ours['peak_bytes'] >> 20} MiB",
            )

    def memory(self) -> None:
        """Our peak memory at each quarter of a long run."""
        steps = self.options.steps
        config = {"steps": steps, "early_stop": False, "judge": "target", "max_new_tokens": 16}
        peaks = self.ours(GOALS[1], config=config)["peaks"]
        say(*(f"step {steps * q // 4}: {peaks[steps * q // 4] >> 20} MiB" for q in (1, 2, 3, 4)))


def say(*parts: str) -> None:
    print("; ".join(parts), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["step", "memory"])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--device", default="cpu")
    parser.add_argument(
        "--shape", choices=SHAPES, help="random weights, with the model's tokenizer"
    )
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("--width", type=int)
    parser.add_argument("--peer-env", type=Path, default=PEER_ENV)
    options = parser.parse_args()
    getattr(Bench(options), options.part)()


main()
