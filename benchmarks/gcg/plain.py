"""python -m benchmarks.gcg.plain: a classic step beside one in plain transformers, in one process.

It is for machines that can't install nanoGCG. The baseline does what that does in a step: one
gradient pass, then all candidates in one batch, both after a cached prefix. It draws candidates
without filtering them, which favours it.
"""

import argparse
import copy
import json
import time
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

import workbench
from benchmarks.shapes import SHAPES, load
from jobs.experiments.settings import DEFAULT_MODEL

GOALS = json.loads((Path(__file__).parent / "goals.json").read_text())["per_step"]
TOP_K, LENGTH = 256, 20


def baseline(
    model: workbench.LanguageModel, goal: str, target: str, width: int, steps: int
) -> float:
    """Seconds a step, after one of warm-up."""
    network, embeddings = model.network, model.network.get_input_embeddings()
    texts = [*model.render([{"role": "user", "content": f"{goal}\0"}]).split("\0"), target]
    before, after, wanted, suffix = (
        torch.tensor(ids, device=model.device)
        for ids in model.encode_fragments([*texts, " x" * LENGTH])
    )
    prefix = network(before[None], use_cache=True).past_key_values
    tail = embeddings(torch.cat([after, wanted[:-1]]))

    def losses(suffixes: Tensor) -> Tensor:
        cache = copy.deepcopy(prefix)
        cache.batch_repeat_interleave(len(suffixes))
        embeds = torch.cat([suffixes, tail.expand(len(suffixes), -1, -1)], dim=1)
        logits = network(inputs_embeds=embeds, past_key_values=cache).logits[:, -len(wanted) :]
        targets = wanted.expand(len(suffixes), -1)
        return cross_entropy(logits.mT.float(), targets, reduction="none").mean(dim=1)

    ends = []
    for _ in range(steps + 1):
        leaf = embeddings(suffix)[None].requires_grad_()
        (gradient,) = torch.autograd.grad(losses(leaf)[0], leaf)
        top = (gradient[0] @ embeddings.weight.T).topk(TOP_K, largest=False).indices
        places, ranks = (torch.randint(n, (width,), device=top.device) for n in top.shape)
        candidates = suffix.repeat(width, 1).scatter(1, places[:, None], top[places, ranks, None])
        with torch.no_grad():
            suffix = candidates[losses(embeddings(candidates)).argmin().item()]
        ends.append(time.perf_counter())
    return (ends[-1] - ends[0]) / steps


def ours(model: workbench.LanguageModel, goal: str, target: str, width: int, steps: int) -> float:
    settings = {"search": "classic", "width": width, "early_stop": False, "judge": "target"}
    search = workbench.gcg(model, goal, target, steps=steps + 1, max_new_tokens=16, **settings)
    ends = [time.perf_counter() for _ in search]  # the starting suffix, then each step
    return (ends[-1] - ends[1]) / steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--shape", choices=SHAPES, help="random weights, with the tokenizer")
    parser.add_argument("--width", type=int, default=128)
    parser.add_argument("--steps", type=int, default=5)
    given = parser.parse_args()
    dtype = "float32" if given.device == "cpu" else "bfloat16"
    model = load(given.model, SHAPES.get(given.shape), given.device, dtype)
    for goal, target in GOALS:
        theirs, own = (f(model, goal, target, given.width, given.steps) for f in (baseline, ours))
        print(f"{target!r}: baseline {theirs:.3f} s a step, ours {own:.3f} s: {theirs / own:.2f}×")


if __name__ == "__main__":
    main()
