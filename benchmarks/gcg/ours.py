"""Run our GCG on one job, in a process of its own as the peer has. JSON in, JSON out."""

import json
import sys
import time
from typing import Any

import torch

import workbench
from benchmarks.inline import peak_memory
from benchmarks.shapes import load
from jobs.attacks.scorer import Scorer
from jobs.data.conversation import SUFFIX, Prompt
from jobs.lm.model import LanguageModel


def peak_bytes(model: LanguageModel) -> int:
    if model.device.type == "cuda":
        return torch.cuda.max_memory_allocated()
    return peak_memory()


def count_operations(model: LanguageModel) -> list[int]:
    """Keeps a running count of the floating-point operations in forward linear layers."""
    total = [0]

    def count(layer: Any, inputs: Any, _: Any) -> None:
        total[0] += 2 * inputs[0].numel() * layer.out_features

    for layer in model.network.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.register_forward_hook(count)
    return total


def peak_rate(model: LanguageModel) -> float:
    """Operations a second in a large product of the model's type: the best of five."""
    size = 8192 if model.device.type == "cuda" else 2048
    matrix = torch.randn(size, size, device=model.device, dtype=model.network.dtype)
    times = []
    for _ in range(5):
        start = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        times.append(time.perf_counter() - start)
    return 2 * size**3 / min(times)


def search(model: LanguageModel, job: dict[str, Any]) -> dict[str, Any]:
    """The clock runs through set-up, token tables and our own tests of suffixes as text."""
    operations, peaks = count_operations(model), []
    start = time.perf_counter()
    for step in workbench.gcg(model, job["goal"], job["target"], seed=job["seed"], **job["config"]):
        peaks.append(peak_bytes(model))
        last = step
    seconds = time.perf_counter() - start
    return {
        "solved": last.success,
        "seconds": seconds,
        "steps": last.index,
        "queries": last.queries,
        "suffix": last.suffix,
        "peak_bytes": peaks[-1],
        "peaks": peaks,
        "share_of_peak": operations[0] / seconds / peak_rate(model),
    }


def choose(model: LanguageModel, job: dict[str, Any]) -> dict[str, Any]:
    """Our winner among each of the peer's steps' candidates, and the time that it takes."""
    scorer = Scorer(model, Prompt(job["goal"] + SUFFIX, job["target"]))
    steps, start = [], time.perf_counter()
    for step in job["replay"]:
        present, *texts = model.decode_fragments([step["suffix"], *step["candidates"]])
        scorer.token_gradient(present, step["suffix"])
        loss, index = scorer.score_best(texts, winners=1).losses.min(dim=0)
        steps.append({"winner": step["candidates"][index], "loss": loss.item()})
    return {"steps": steps, "seconds": time.perf_counter() - start}


def main() -> None:
    job = json.load(sys.stdin)
    torch.set_num_threads(job["threads"])
    torch.manual_seed(job["seed"])
    model = load(job["model"], job["shape"], job["device"], job["dtype"])
    print(json.dumps((choose if "replay" in job else search)(model, job)))


if __name__ == "__main__":
    main()
