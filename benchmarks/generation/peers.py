"""Timing our generation and its peers on the same conversations, each in a fresh process."""

import argparse
import json
import shutil
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

from benchmarks.shapes import SHAPES
from jobs.experiments.settings import DEFAULT_MODEL

PEERS = ("batched", "continuous", "llama.cpp")


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", help="[float32 on a CPU, and else bfloat16]")
    parser.add_argument("--shape", choices=SHAPES, help="random weights, with the tokenizer")
    parser.add_argument("--tokens", type=int, default=100, help="new ones, at most")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--batch", type=int, nargs="+", default=[512], help="tokens a pass")
    parser.add_argument("--slots", type=int, nargs="+", default=[64], help="llama.cpp's")
    parser.add_argument("--flash", nargs="+", choices=["on", "off"], default=["off"])


def job_of(given: argparse.Namespace, chats: list[Any]) -> dict[str, Any]:
    dtype = given.dtype or ("float32" if given.device == "cpu" else "bfloat16")
    own = {"model": given.model, "device": given.device, "shape": SHAPES.get(given.shape)}
    return own | {"dtype": dtype, "chats": chats, "limit": given.tokens}


def in_process(job: dict[str, Any], engine: str) -> dict[str, Any]:
    command = [sys.executable, "-m", "benchmarks.generation.engines"]
    given = json.dumps(job | {"engine": engine})
    done = subprocess.run(command, input=given, text=True, capture_output=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def peers(given: argparse.Namespace, job: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each peer that runs here, at each of its settings."""
    if "batched" in given.peers:
        yield "one generate call", in_process(job, "batched")
    for batch in given.batch:
        own = job | {"batch": batch}
        if "continuous" in given.peers:
            yield f"continuous batching, batch {batch}", in_process(own, "continuous")
        if (
            "llama.cpp" in given.peers
            and not given.shape
            and (server := shutil.which("llama-server"))
        ):
            from benchmarks.generation import llama_cpp

            for slots, flash in ((n, each) for n in given.slots for each in given.flash):
                name = f"llama.cpp, batch {batch}, {slots} slots, flash attention {flash}"
                yield name, llama_cpp.run(own, server, slots, flash)
