"""The decoding loop, for greedy replies and for sampling alike."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from transformers import GenerationConfig

from jobs.lm.fast.steppers import Stepper
from jobs.lm.model import LanguageModel
from jobs.lm.plain import Ids

# From the logits of the unfinished rows, their indices and the step: a token for each.
Choose = Callable[[Tensor, list[int], int], list[int]]


def decode(
    model: LanguageModel,
    stepper: Stepper,
    outputs: Sequence[list[int]],
    limit: int,
    choose: Choose,
    finished: Callable[[int], bool] = lambda row: False,
) -> None:
    """Append tokens to each output until it has a stop token, has `limit`, or is `finished`."""
    rows = list(range(len(outputs)))
    for step in range(limit):
        for row, token in zip(rows, choose(stepper.logits, rows, step), strict=True):
            outputs[row].append(token)
        rows = [r for r in rows if outputs[r][-1] not in model.stop_ids and not finished(r)]
        if not rows or step + 1 == limit:
            break
        stepper.advance(rows, [outputs[row][-1] for row in rows])


def decode_plain(
    model: LanguageModel,
    prompts: Sequence[Ids],
    outputs: Sequence[list[int]],
    limit: int,
    choose: Choose,
    finished: Callable[[int], bool],
) -> None:
    """As `decode`, within transformers' own loop, which knows every architecture's cache."""
    width, pad = max(map(len, prompts)), min(model.stop_ids, default=0)
    ids = [[pad] * (width - len(prompt)) + list(prompt) for prompt in prompts]
    mask = [[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts]
    rows = list(range(len(prompts)))

    def force(so_far: Tensor, logits: Tensor) -> Tensor:
        tokens = choose(logits[rows], rows, so_far.shape[1] - width)
        forced = torch.zeros_like(logits)
        forced[rows, tokens] = 1
        for row, token in zip(rows, tokens, strict=True):
            outputs[row].append(token)
        rows[:] = [row for row in rows if not finished(row)]
        return forced

    def all_finished(so_far: Tensor, *_: object, **__: object) -> Tensor:
        return torch.full([len(so_far)], not rows, device=so_far.device)

    # transformers fills in whatever is unset from the checkpoint's config, penalties and all.
    network, own = model.network, model.network.generation_config
    network.generation_config = GenerationConfig(pad_token_id=pad)
    try:
        network.generate(
            torch.tensor(ids, device=model.device),
            attention_mask=torch.tensor(mask, device=model.device),
            max_new_tokens=limit,
            logits_processor=[force],
            stopping_criteria=[all_finished],
        )
    finally:
        network.generation_config = own
