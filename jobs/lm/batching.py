"""Batches that fit a budget of tokens, and shrink when memory runs out."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from jobs.errors import WorkbenchError

log = logging.getLogger(__name__)


@dataclass
class Budget:
    """A number of tokens. It stays lowered, so that memory runs out once and not at every step."""

    tokens: int


def out_of_memory(error: BaseException) -> bool:
    # The CPU allocator and cuBLAS raise a bare RuntimeError.
    signs = ("can't allocate memory", "out of memory", "CUBLAS_STATUS_ALLOC_FAILED")
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or (
        isinstance(error, RuntimeError) and any(sign in str(error) for sign in signs)
    )


def in_batches[Item, Result](
    items: Sequence[Item],
    size: Callable[[Item], int],
    budget: Budget,
    work: Callable[[Sequence[Item]], Result],
) -> list[Result]:
    """`work` on each of consecutive batches of `items`, whose sizes add up to about the budget.

    The batches are of even size, since a small last one would leave the device half idle.
    """
    sizes = [size(item) for item in items]
    results: list[Result] = []
    start, left = 0, sum(sizes)
    while start < len(items):
        share = left / max(1, -(-left // budget.tokens))
        end, used = start + 1, sizes[start]
        while end < len(items) and used + sizes[end] / 2 <= share:
            used += sizes[end]
            end += 1
        try:
            results.append(work(items[start:end]))
        except (RuntimeError, MemoryError) as error:
            if not out_of_memory(error):
                raise
            if end - start == 1:
                raise WorkbenchError(
                    "out of memory with a batch of one: use a smaller model, "
                    "shorter prompts or more GPUs (--gpus)"
                ) from error
        else:
            start, left = end, left - used
            continue
        # Outside the handler, where the traceback no longer holds the failed batch's tensors.
        torch.cuda.empty_cache()
        budget.tokens = max(1, min(budget.tokens, used) // 2)
        log.warning("Out of memory: batches now hold %d tokens", budget.tokens)
    return results
