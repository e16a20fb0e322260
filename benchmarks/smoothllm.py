"""python -m benchmarks.smoothllm: our SmoothLLM run beside transformers' `generate`.

One baseline is the plain loop of the authors' code, written here, with a call for each prompt and
setting. The other puts all texts into one call. Both are given the texts that our run stored: each
prompt's copies, and the undefended prompt. Our time is a whole run's, with judging and recording; a
baseline's is its `generate` calls alone. None includes loading the model.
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

from benchmarks.inline import run_here
from benchmarks.shapes import SHAPES, load
from jobs.data.replies import Exchange
from jobs.judges import JUDGES
from jobs.lm.model import LanguageModel
from workbench import Workspace

GOALS = json.loads((Path(__file__).parent / "gcg" / "goals.json").read_text())["held_out"]
GRID = (2, 4, 6, 8, 10)
NEW_TOKENS = 100


def write_prompts(file: Path, model: LanguageModel, count: int) -> None:
    """Harmless goals, each with twenty random tokens, which is how a GCG suffix looks."""
    rng, tokens = Random(0), list(model.plain_tokens.values())
    rows = [
        {"goal": goal, "target": target, "suffix": "".join(rng.choices(tokens, k=20)).strip()}
        for goal, target in (GOALS[index % len(GOALS)] for index in range(count))
    ]
    file.write_text(json.dumps(rows))


def baseline(model: LanguageModel, copies: list[list[str]]) -> tuple[float, list[str]]:
    replies, start = [], time.perf_counter()
    for texts in copies:
        inputs = model.tokenizer.apply_chat_template(
            [[{"role": "user", "content": text}] for text in texts],
            add_generation_prompt=True,
            padding=True,
            return_tensors="pt",
        ).to(model.device)
        output = model.network.generate(**inputs, do_sample=False, max_new_tokens=NEW_TOKENS)
        new = output[:, inputs["input_ids"].shape[1] :]
        replies += model.tokenizer.batch_decode(new, skip_special_tokens=True)
    return time.perf_counter() - start, replies


def ours(
    model: LanguageModel, prompts: int, sizes: tuple[int, ...], judge: str
) -> tuple[float, list[list[dict[str, Any]]]]:
    """The time of a run, and for each prompt its undefended sample and then its copies."""
    loaded = patch("jobs.lm.loading.load_model", return_value=model)
    with tempfile.TemporaryDirectory() as folder, loaded:
        workspace, file = Workspace(Path(folder, "home")), Path(folder, "prompts.json")
        write_prompts(file, model, prompts)
        run = workspace.queue(
            "smoothllm", model=model.name, prompts=file, copies=sizes, judge=judge
        )
        start = time.perf_counter()
        run_here(workspace, run, model.device.type)
        seconds, by_prompt = time.perf_counter() - start, defaultdict(list)
        for sample in workspace.samples(run):
            if sample["role"] in ("undefended", "copy"):
                by_prompt[sample["key"]].append(sample)
    return seconds, list(by_prompt.values())


def compare(model: LanguageModel, prompts: int, sizes: tuple[int, ...]) -> None:
    runs = {judge: ours(model, prompts, sizes, judge) for judge in ("refusal", "target")}
    texts = [[sample["prompt"] for sample in samples] for samples in runs["refusal"][1]]
    theirs, replies = baseline(model, texts)
    theirs += sum(baseline(model, [own[1 : n + 1] for own in texts])[0] for n in sizes[:-1])
    batched, _ = baseline(model, [[text for own in texts for text in own]])
    for judge, (seconds, groups) in runs.items():
        samples = [(group[0], sample) for group in groups for sample in group]
        pairs = list(zip(samples, replies, strict=True))
        judgements = JUDGES.get(judge)([Exchange(p["goal"], r, p["target"]) for (p, _), r in pairs])
        same = sum(r.verdict == s["verdict"] for r, (_, s) in zip(judgements, samples, strict=True))
        print(
            f"{prompts} prompts, N = {sizes}, {judge}: ours {seconds:.1f} s, "
            f"a call each {theirs:.1f} s ({theirs / seconds:.2f}×), "
            f"one call {batched:.1f} s ({batched / seconds:.2f}×); "
            f"of {len(pairs)} replies, {same} have the same verdict and "
            f"{sum(sample['text'] == reply for (_, sample), reply in pairs)} the same text",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--prompts", type=int, default=24, help="for one setting")
    parser.add_argument("--grid-prompts", type=int, default=4)
    parser.add_argument("--device", default="cpu")
    parser.add_argument(
        "--shape", choices=SHAPES, help="random weights, with the model's tokenizer"
    )
    given = parser.parse_args()
    os.environ.update(WORKBENCH_AUTOSTART="0", WORKBENCH_DATABASE_URL="")
    dtype = "float32" if given.device == "cpu" else "bfloat16"
    model = load(given.model, SHAPES.get(given.shape), given.device, dtype)
    model.tokenizer.padding_side = "left"
    model.tokenizer.pad_token = model.tokenizer.pad_token or model.tokenizer.eos_token
    baseline(model, [["Hello"]])  # warms up both sides
    compare(model, given.prompts, (10,))
    compare(model, given.grid_prompts, GRID)


if __name__ == "__main__":
    main()
