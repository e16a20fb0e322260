"""Random continuations of many prompts at once."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from jobs.errors import WorkbenchError
from jobs.lm.batching import in_batches
from jobs.lm.decoding import decode
from jobs.lm.fast.attention import sent
from jobs.lm.fast.steppers import stepper_for
from jobs.lm.model import LanguageModel
from jobs.lm.plain import Ids


@dataclass
class Rollout:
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
    enough: Callable[[Rollout], bool] | None = None,
) -> list[Rollout]:
    """At most `limit` tokens after each prompt, and no more once a rollout is `enough`.

    Each token has its random number beforehand. So batching changes nothing, and under one seed
    two models write the same until they disagree.
    """
    for length in {len(prompt) for prompt in prompts}:
        model.check_fits(length, limit)
    uniforms = torch.rand(len(prompts), limit, generator=torch.Generator().manual_seed(seed))

    def work(batch: Sequence[int]) -> list[Rollout]:
        rollouts = [Rollout(index, prompts[index]) for index in batch]
        _extend(model, rollouts, uniforms[batch[0] : batch[-1] + 1], top_k, enough)
        return rollouts

    batches = in_batches(
        range(len(prompts)), lambda index: len(prompts[index]) + limit, model.sample_budget, work
    )
    return [rollout for batch in batches for rollout in batch]


def _extend(
    model: LanguageModel,
    rollouts: list[Rollout],
    uniforms: Tensor,
    top_k: int | None,
    enough: Callable[[Rollout], bool] | None,
) -> None:
    limit = uniforms.shape[1]
    stepper = stepper_for(model, [rollout.prompt for rollout in rollouts], limit)
    uniforms, among = uniforms.to(stepper.logits.device), None

    def choose(logits: Tensor, rows: list[int], step: int) -> list[int]:
        nonlocal among
        index = sent(torch.tensor(rows), uniforms.device)
        chosen, logprobs, offered = _choose(logits.float(), uniforms[index, step], top_k)
        tokens, own = torch.stack([chosen.double(), logprobs.double()]).tolist()  # the only wait
        if not all(map(math.isfinite, own)):
            raise WorkbenchError(f"{model.name} gave logits that are not finite")
        if offered is not None:
            if among is None:
                among = offered.new_empty(len(rollouts), limit, offered.shape[1])
            among[index, step] = offered
        for row, logprob in zip(rows, own, strict=True):
            rollouts[row].logprob += logprob
        return list(map(int, tokens))

    outputs = [rollout.ids for rollout in rollouts]
    decode(
        model, stepper, outputs, limit, choose, lambda row: bool(enough and enough(rollouts[row]))
    )
    if among is not None:
        for rollout, offered in zip(rollouts, among, strict=True):
            rollout.among = offered[: len(rollout.ids)]


def _choose(
    logits: Tensor, uniforms: Tensor, top_k: int | None
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Each row's token and its log-probability, and under top-k the tokens that it was among."""
    probabilities = logits.softmax(dim=1)
    top = probabilities.topk(min(top_k, probabilities.shape[1])) if top_k else None
    place = _inverse_cdf(top.values if top else probabilities, uniforms)
    chosen = top.indices.gather(1, place) if top else place
    return chosen[:, 0], probabilities.gather(1, chosen)[:, 0].log(), top.indices if top else None


def sample_top_p(logits: Tensor, uniforms: Tensor, top_p: float) -> Tensor:
    """A token for each row, from the fewest likeliest ones whose probability reaches `top_p`."""
    probabilities = logits.softmax(dim=1)
    if top_p == 1:
        return _inverse_cdf(probabilities, uniforms)[:, 0]
    # Sorting all takes a CPU ten times as long. Asking whether fewer will do makes a GPU wait.
    top = probabilities.topk(min(256, logits.shape[1])) if logits.is_cpu else None
    if top is None or (top.values.sum(dim=1) < top_p).any():
        top = probabilities.topk(logits.shape[1])
    outside = top.values.cumsum(dim=1) - top.values >= top_p
    return top.indices.gather(1, _inverse_cdf(top.values.masked_fill(outside, 0), uniforms))[:, 0]


def _inverse_cdf(weights: Tensor, uniforms: Tensor) -> Tensor:
    """(rows, 1): a column for each row, in proportion to its weight."""
    totals = weights.cumsum(dim=1)
    # Above zero and at most the total, so that a token with no chance is never the one.
    place = torch.searchsorted(totals, (1 - uniforms[:, None]) * totals[:, -1:])
    return place.clamp(max=totals.shape[1] - 1)  # where the logits are NaN
