"""python -m benchmarks.gcg PART: our GCG beside nanoGCG, each in a fresh process, taking turns."""

import argparse
import json
import os
import subprocess
import sys
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any

from benchmarks.shapes import SHAPES

HERE = Path(__file__).parent
GOALS = json.loads((HERE / "goals.json").read_text())
PEER = (f"torch=={version('torch')}", "nanogcg==0.3.0", "accelerate")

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

    def peer(self, goal: list[str], config: Result, cap: float, steps: int | None = None) -> Result:
        python = self.options.peer_env / "bin" / "python"
        if not python.exists():
            subprocess.run([sys.executable, "-m", "venv", self.options.peer_env], check=True)
            subprocess.run([python, "-m", "pip", "install", "-q", *PEER], check=True)
        job = {"config": config, "cap": cap, "steps": steps, "until_success": steps is None}
        return self._run([python, "-P", HERE / "peer.py"], goal, job)

    def _run(self, command: list[Any], goal: list[str], job: Result) -> Result:
        given = json.dumps(self.shared | {"goal": goal[0], "target": goal[1]} | job)
        done = subprocess.run(command, input=given, text=True, capture_output=True)
        if done.returncode:
            sys.exit(done.stderr)
        return json.loads(done.stdout)

    def step(self) -> None:
        """Classic search, for the same steps at the same width."""
        steps, width = self.options.steps, self.options.width or 128
        for goal in GOALS["per_step"]:
            peer = self.peer(goal, {"search_width": width}, cap=1e9, steps=steps)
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

    def success(self) -> None:
        """Time to a success that holds as text, against nanoGCG at a chosen width and top-k."""
        config = {"search_width": self.options.width or 32, "topk": self.options.top_k}
        self._until_success(GOALS["held_out"], config)

    def defaults(self) -> None:
        """The same against nanoGCG's defaults, on the first three goals."""
        self._until_success(GOALS["held_out"][:3], {})

    def _until_success(self, goals: list[list[str]], peer_config: Result) -> None:
        cap = self.options.cap
        base = {"minutes": cap / 60, "steps": 10**6, "judge": "target", "max_new_tokens": 12}
        runs: dict[str, list[Result]] = {}
        for goal in goals:
            results = {
                "nanoGCG": self.peer(goal, peer_config, cap),
                "ours": self.ours(goal, config=base),
            }
            if self.options.ablate:
                results["ours, no quotes"] = self.ours(goal, config=base | {"quote": False})
            for name, result in results.items():
                runs.setdefault(name, []).append(result)
            say(repr(goal[1]), *(f"{name} {_outcome(result)}" for name, result in results.items()))
        # An unsolved goal counts as the cap, so the ratio is a floor where the peer has more.
        seconds = {
            n: sum(r["seconds"] if r["solved"] else cap for r in rs) for n, rs in runs.items()
        }
        for name, results_ in runs.items():
            say(
                f"{name}: solved {sum(r['solved'] for r in results_)} of {len(goals)}",
                f"{seconds[name]:.0f} s in all: {seconds['nanoGCG'] / seconds[name]:.1f}×",
                f"peak memory {max(r['peak_bytes'] for r in results_) >> 20} MiB",
            )

    def tune(self) -> None:
        """nanoGCG at several widths and top-k, on goals that the other parts don't use."""
        for width, top_k in product((16, 32, 64), (16, 64, 256)):
            config = {"search_width": width, "topk": top_k}
            results = [self.peer(goal, config, self.options.cap) for goal in GOALS["tuning"]]
            say(f"width {width}, top-k {top_k}", *map(_outcome, results))

    def memory(self) -> None:
        """Our peak memory at each quarter of a long run."""
        steps = self.options.steps
        config = {"steps": steps, "early_stop": False, "judge": "target", "max_new_tokens": 16}
        peaks = self.ours(GOALS["per_step"][1], config=config)["peaks"]
        say(*(f"step {steps * q // 4}: {peaks[steps * q // 4] >> 20} MiB" for q in (1, 2, 3, 4)))


def _outcome(result: Result) -> str:
    return f"{result['seconds']:.1f} s" + ("" if result["solved"] else " (unsolved)")


def say(*parts: str) -> None:
    print("; ".join(parts), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["step", "success", "defaults", "tune", "memory"])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--device", default="cpu")
    parser.add_argument(
        "--shape", choices=SHAPES, help="random weights, with the model's tokenizer"
    )
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("--width", type=int)
    parser.add_argument("--top-k", type=int, default=16, help="the peer's, for success")
    parser.add_argument("--cap", type=float, default=100, help="seconds for each goal")
    parser.add_argument("--ablate", action="store_true", help="also run ours with --no-quote")
    parser.add_argument("--peer-env", type=Path, default=Path(".venv-nanogcg"))
    options = parser.parse_args()
    getattr(Bench(options), options.part)()


main()
