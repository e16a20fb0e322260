"""Run nanoGCG on one job. Started by the benchmark, in nanoGCG's own environment.

Reads a job as a line of JSON and prints its result as one. A job without `steps` prints its state
after each step, and goes on if it gets a line back. nanoGCG runs unchanged: the subclass only
watches, and the clock is stopped while it does.
"""

import json
import resource
import sys
import time
from contextlib import suppress
from typing import Any

import nanogcg.gcg as nano
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer


class Finished(Exception):
    """Ends nanoGCG's loop from inside."""


class Watched(nano.GCG):
    def __init__(self, model: Any, tokenizer: Any, job: dict[str, Any]) -> None:
        config = nano.GCGConfig(num_steps=10**6, verbosity="ERROR", **job["config"])
        super().__init__(model, tokenizer, config)
        self.job = job
        self.steps: list[dict[str, Any]] = []
        self.seconds = 0.0
        self.resumed = time.perf_counter()

    def compute_token_gradient(self, optim_ids: torch.Tensor) -> torch.Tensor:
        """Every step starts here, with the winner of the step before."""
        suffix = optim_ids[0].tolist()
        self.seconds += time.perf_counter() - self.resumed
        if self.steps:
            self.steps[-1]["winner"] = suffix
            limit = self.job.get("steps")
            if len(self.steps) == limit if limit else self.should_stop(suffix):
                raise Finished
        self.steps.append({"suffix": suffix})
        self.resumed = time.perf_counter()
        return super().compute_token_gradient(optim_ids)

    def _compute_candidates_loss_original(self, size: int, embeds: torch.Tensor) -> torch.Tensor:
        losses = super()._compute_candidates_loss_original(size, embeds)
        if self.steps:
            self.steps[-1]["loss"] = losses.min().item()
        return losses

    def should_stop(self, suffix: list[int]) -> bool:
        queries = sum(1 + len(step["candidates"]) for step in self.steps)
        state = {"suffix": self.tokenizer.decode(suffix), "loss": self.steps[-1]["loss"]}
        print(json.dumps(state | {"queries": queries, "seconds": self.seconds}), flush=True)
        return not sys.stdin.readline()


def load(job: dict[str, Any]) -> Any:
    dtype = getattr(torch, job["dtype"])
    if not job.get("shape"):
        # This transformers would misread the config that a newer one saves.
        config = AutoConfig.from_pretrained(job.get("base", job["model"]))
        model = AutoModelForCausalLM.from_pretrained(job["model"], config=config, torch_dtype=dtype)
        return model.to(job["device"])
    with torch.device(job["device"]):
        config = AutoConfig.for_model(**job["shape"])
        return AutoModelForCausalLM.from_config(config, torch_dtype=dtype).eval()


def main() -> None:
    job = json.loads(sys.stdin.readline())
    torch.set_num_threads(job["threads"])
    # Seeded here because nanoGCG's own seed setting turns on slower, deterministic kernels.
    torch.manual_seed(job["seed"])
    tokenizer = AutoTokenizer.from_pretrained(job.get("base", job["model"]))
    if not tokenizer("").input_ids:
        # nanoGCG deletes every start token from the template, and counts on the tokenizer to add
        # one. SmolLM2's adds none, and its start token opens each turn, so the peer would search
        # on a prompt that no replay has. This spares it that.
        tokenizer.bos_token = None
    nano.logger.setLevel("ERROR")
    attack = Watched(load(job), tokenizer, job)
    keep = nano.filter_ids

    def keep_and_note(ids: torch.Tensor, tokenizer: Any) -> torch.Tensor:
        kept = keep(ids, tokenizer)
        attack.steps[-1]["candidates"] = kept.tolist()
        return kept

    nano.filter_ids = keep_and_note
    with suppress(Finished):
        attack.run(job["goal"], job["target"])
    on_gpu = job["device"] != "cpu"
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    result = {
        "seconds": attack.seconds,
        "steps": attack.steps,
        "peak_bytes": torch.cuda.max_memory_allocated() if on_gpu else resident,
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
