"""python -m benchmarks.gpu: every GPU test and benchmark, in under 10 minutes.

It runs from a checkout, on Python 3.12 or newer, and downloads nothing: the weights are random.
Each part is a process with a time limit, and the results file is rewritten after each.
`--device cpu` rehearses all of it, on the CPU's variants of the tests and on tiny shapes.
"""

import argparse
import json
import os
import platform
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
import transformers

from benchmarks.inline import ROOT, search_path
from benchmarks.shapes import SHAPES, VOCABULARY, new_tokenizer, random_lines
from jobs.files import atomic_write

TOTAL_SECONDS = 570
BENCHMARK_SECONDS = 75  # for each; the tests get what is left
KEPT_LINES = 60  # of a part's output
# The others test the command line and the TUI, which need Python 3.15.
TEST_FOLDERS = [
    f"tests/{name}" for name in ("lm", "models", "gcg", "smoothllm", "training", "runtime")
]


def write_inputs(folder: Path, on_gpu: bool) -> None:
    """Configs and a tokenizer for each model, a random encoder for the judge, and two corpora."""
    ends = {"bos_token_id": 2, "eos_token_id": 2, "pad_token_id": 0}
    labels = {"id2label": {0: "negative", 1: "positive"}, "vocab_size": VOCABULARY}
    small = {} if on_gpu else {"hidden_size": 48, "num_hidden_layers": 1}
    tokenizer = new_tokenizer()
    for name, config in {
        "chat": transformers.AutoConfig.for_model(**SHAPES["tiny"]),
        "gpt2": transformers.GPT2Config(**ends, **small),
        "bert": transformers.BertConfig(**labels, **small),
    }.items():
        config.save_pretrained(folder / name)
        tokenizer.save_pretrained(folder / name)
    encoder = transformers.BertConfig(
        hidden_size=384, intermediate_size=384, num_hidden_layers=6, vocab_size=VOCABULARY
    )
    transformers.BertModel(encoder).save_pretrained(folder / "encoder")
    tokenizer.save_pretrained(folder / "encoder")
    os.environ["WORKBENCH_JUDGE_ENCODER"] = str(folder / "encoder")
    for seed, name in enumerate(("train.txt", "test.txt")):
        (folder / name).write_text("\n".join(random_lines(10_000 if on_gpu else 500, 4700, seed)))


def benchmarks(folder: Path, device: str) -> dict[str, list[object]]:
    on_gpu = device == "cuda"
    model = ["--model", folder / "chat", "--device", device, "--shape", "7b" if on_gpu else "tiny"]
    corpus = ["--corpus", folder / "train.txt"]
    return {
        "gcg": ["benchmarks.gcg.plain", *model, "--width", 512 if on_gpu else 32],
        "smoothllm": ["benchmarks.smoothllm", *model, "--prompts", 6, "--peers", "batched"],
        "dpgan": [
            *("benchmarks.dpgan.speed", *corpus, "--test-corpus", folder / "test.txt"),
            *("--samples", 10_000 if on_gpu else 500, "--nltk-samples", 0),
        ],
        "critic": [
            *("benchmarks.critic", *corpus, "--random"),
            *("--model", folder / "gpt2", "--critic", folder / "bert"),
        ],
    }


def run_part(arguments: list[object], limit: float, device: str) -> dict[str, Any]:
    environment = os.environ | {"PYTHONPATH": search_path(), "HF_HUB_OFFLINE": "1"}
    environment |= {"TQDM_DISABLE": "1", "PYTHONUNBUFFERED": "1"}
    environment |= {"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {}
    start = time.monotonic()
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(
            [sys.executable, "-m", *map(str, arguments)],
            cwd=ROOT,
            env=environment,
            stdout=out,
            stderr=errors,
            start_new_session=True,
        )
        try:
            status = "failed" if process.wait(limit) else "passed"
        except subprocess.TimeoutExpired:
            status = "timed out"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        lines = []
        for file in (out,) if status == "passed" else (out, errors):
            file.seek(0)
            lines += file.read().splitlines()[-KEPT_LINES:]
    return {"status": status, "seconds": round(time.monotonic() - start), "output": lines}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("gpu-results.json"))
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--only", nargs="+", help="tests, or benchmarks by name")
    given, deadline = parser.parse_args(), time.monotonic() + TOTAL_SECONDS
    on_gpu = given.device == "cuda"
    if on_gpu and not torch.cuda.is_available():
        sys.exit("torch sees no GPU: --device cpu rehearses without one")
    results: dict[str, Any] = {
        "device": torch.cuda.get_device_name() if on_gpu else "cpu",
        "python": platform.python_version(),
        "torch": torch.__version__,
        "transformers": transformers.__version__,
        "parts": {},
    }
    with tempfile.TemporaryDirectory() as scratch:
        write_inputs(Path(scratch), on_gpu)
        chosen = ["-m", "gpu"] if on_gpu else ["-m", "not hub", "-k", "cpu"]
        tests = ["pytest", "-q", "--tb=line", "--disable-warnings", *chosen, *TEST_FOLDERS]
        parts = benchmarks(Path(scratch), given.device) | {"tests": tests}
        if unknown := set(given.only or ()) - parts.keys():
            parser.error(f"there is no part {min(unknown)}: choose from {', '.join(parts)}")
        for name in given.only or parts:
            left = deadline - time.monotonic()
            limit = left if name == "tests" or given.only else min(left, BENCHMARK_SECONDS)
            result = results["parts"][name] = run_part(parts[name], limit, given.device)
            heading = f"{name}: {result['status']} in {result['seconds']} s"
            print(heading, *result["output"], sep="\n  ", flush=True)
            text = json.dumps(results, indent=2, ensure_ascii=False)
            atomic_write(given.out, lambda partial, text=text: partial.write_text(text))
    print(given.out)
    sys.exit(any(part["status"] != "passed" for part in results["parts"].values()))


if __name__ == "__main__":
    main()
