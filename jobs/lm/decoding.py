"""The decoding loop, for greedy replies and for sampling alike."""

from collections.abc import Callable, Sequence

from torch import Tensor

from jobs.lm.fast.steppers import Stepper
from jobs.lm.model import LanguageModel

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
