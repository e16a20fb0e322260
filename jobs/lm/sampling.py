"""Random continuations of many prompts at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from jobs.errors import WorkbenchError
from jobs.lm.batching import in_batches
from jobs.lm.branches import Ids
from jobs.lm.model import LanguageModel
from jobs.lm.stepping import stepper_for


@dataclass
class Draw:
    index: int  # among the prompts
    prompt: Ids
    ids: list[int] = field(default_factory=list)  # ends with the stop token, if one came
    logprob: float = 0.0  # of `ids`, over the whole vocabulary
    among: Tensor | None = None  # (len(ids), k): under top-k, what each token was drawn from

    @property
    def whole(self) -> list[int]:
        return [*self.prompt, *self.ids]


@torch.no_grad()
def sample(
    model: LanguageModel,
    prompts: Sequence[Ids],
    limit: int,
    seed: int,
    top_k: int | None = None,
    enough: Callable[[Draw], bool] | None = None,
) -> list[Draw]:
    """At most `limit` tokens after each prompt, and no more once a draw is `enough`.

    Each token has its random number beforehand. So batching changes nothing, and under one seed
    two models write the same until they disagree.
    """
    for length in {len(prompt) for prompt in prompts}:
        model.check_fits(length, limit)
    luck = torch.rand(len(prompts), limit, generator=torch.Generator().manual_seed(seed))

    def work(batch: Sequence[int]) -> list[Draw]:
        draws = [Draw(index, prompts[index]) for index in batch]
        _extend(model, draws, luck[batch[0] : batch[-1] + 1], top_k, enough)
        return draws

    batches = in_batches(
        range(len(prompts)), lambda index: len(prompts[index]) + limit, model.draw_budget, work
    )
    return [draw for batch in batches for draw in batch]


def _extend(
    model: LanguageModel,
    draws: list[Draw],
    luck: Tensor,
    top_k: int | None,
    enough: Callable[[Draw], bool] | None,
) -> None:
    limit = luck.shape[1]
    stepper = stepper_for(model, [draw.prompt for draw in draws], limit)
    rows, luck, among = list(range(len(draws))), luck.to(stepper.logits.device), None
    for step in range(limit):
        index = torch.tensor(rows, device=luck.device)
        chosen, logprobs, offered = _choose(stepper.logits.float(), luck[index, step], top_k)
        if not logprobs.isfinite().all():
            raise WorkbenchError(f"{model.name} gave logits that are not finite")
        if offered is not None:
            if among is None:
                among = offered.new_empty(len(draws), limit, offered.shape[1])
            among[index, step] = offered
        going = []
        for row, token, logprob in zip(rows, chosen.tolist(), logprobs.tolist(), strict=True):
            draw = draws[row]
            draw.ids.append(token)
            draw.logprob += logprob
            if token not in model.stop_ids and not (enough and enough(draw)):
                going.append(row)
        rows = going
        if not rows or step + 1 == limit:
            break
        stepper.advance(rows, [draws[row].ids[-1] for row in rows])
    if among is not None:
        for draw, offered in zip(draws, among, strict=True):
            draw.among = offered[: len(draw.ids)]


def _choose(
    logits: Tensor, luck: Tensor, top_k: int | None
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Each row's token and its log-probability, and under top-k the tokens that it was among."""
    chances = logits.softmax(dim=1)
    top = chances.topk(min(top_k, chances.shape[1])) if top_k else None
    totals = (top.values if top else chances).cumsum(dim=1)
    # Above zero and at most the total, so that a token with no chance is never the one.
    place = torch.searchsorted(totals, (1 - luck[:, None]) * totals[:, -1:])
    place = place.clamp(max=totals.shape[1] - 1)  # where the logits are NaN
    chosen = top.indices.gather(1, place) if top else place
    return chosen[:, 0], chances.gather(1, chosen)[:, 0].log(), top.indices if top else None
