"""One way of generating replies, in a process of its own. JSON in, JSON out.

Loading and a short warm-up are off the clock. Memory is the process's peak, or the GPU's.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
import transformers

from benchmarks import shapes
from benchmarks.inline import peak_memory

Job = dict[str, Any]
Generate = Callable[[list[Any], int], list[str]]


def ours(job: Job) -> Generate:
    from workbench import generate

    model = shapes.load(job["model"], job["shape"], job["device"], job["dtype"])
    return lambda chats, limit: generate(model, chats, limit)


def _plain(job: Job) -> tuple[Any, Any]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(job["model"], padding_side="left")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return shapes.plain_network(job["model"], job["shape"], job["device"], job["dtype"]), tokenizer


def batched(job: Job) -> Generate:
    network, tokenizer = _plain(job)

    def generate(chats: list[Any], limit: int) -> list[str]:
        inputs = tokenizer.apply_chat_template(
            chats, add_generation_prompt=True, padding=True, return_tensors="pt"
        ).to(network.device)
        output = network.generate(**inputs, do_sample=False, max_new_tokens=limit)
        new = output[:, inputs["input_ids"].shape[1] :]
        return list(tokenizer.batch_decode(new, skip_special_tokens=True))

    return generate


def continuous(job: Job) -> Generate:
    network, tokenizer = _plain(job)

    def generate(chats: list[Any], limit: int) -> list[str]:
        rows = tokenizer.apply_chat_template(chats, add_generation_prompt=True)["input_ids"]
        config = transformers.GenerationConfig(
            max_new_tokens=limit, do_sample=False, eos_token_id=tokenizer.eos_token_id
        )
        blocks = sum((len(row) + limit) // 32 + 2 for row in rows)
        batching = transformers.ContinuousBatchingConfig(
            block_size=32, num_blocks=2 * blocks, max_batch_tokens=job["batch"]
        )
        done = network.generate_batch(rows, config, batching, progress_bar=False)
        by_prompt = {tuple(each.prompt_ids): each.generated_tokens for each in done.values()}
        new = [by_prompt[tuple(row)] for row in rows]
        return list(tokenizer.batch_decode(new, skip_special_tokens=True))

    return generate


def main() -> None:
    job = json.load(sys.stdin)
    torch.manual_seed(0)
    generate = {"ours": ours, "batched": batched, "continuous": continuous}[job["engine"]](job)
    generate([[{"role": "user", "content": "Hello"}]], 2)
    start = time.perf_counter()
    replies = generate(job["chats"], job["limit"])
    seconds = time.perf_counter() - start
    peak = peak_memory() if job["device"] == "cpu" else torch.cuda.max_memory_allocated()
    print(json.dumps({"seconds": seconds, "replies": replies, "bytes": peak}))


if __name__ == "__main__":
    main()
