"""The lowest cross-entropies among many candidates, without finishing those that can't win.

Two lower bounds keep this exact. A token's loss is never negative, so the loss of the target's
first tokens bounds the whole. And a softmax over only the likeliest tokens overrates every token,
so it bounds each loss at a fraction of the output layer's cost.
"""

import math
from collections.abc import Sequence
from itertools import count

import torch
from torch import Tensor

from jobs.attacks.losses import cross_entropy
from jobs.lm.batching import Budget, in_batches
from jobs.lm.fast.prefix_cache import Continuations, PrefixCache, unembed
from jobs.lm.model import LanguageModel
from jobs.lm.plain import Ids

SHORTLIST = 4096  # tokens
# Look again where the current suffix has this much of its loss still to come: in nats, or as a
# share if that is less. Any earlier, and hardly a candidate is bad enough to be pruned.
STAGES = ((2.0, 0.5), (0.3, 0.1))
FINISHED_AT_ONCE = 8
MIN_CANDIDATES = 32  # with fewer, the extra passes cost more than they save


def can_prune(model: LanguageModel, candidates: int) -> bool:
    head = model.network.get_output_embeddings()
    plain_head = type(head) is torch.nn.Linear and head.bias is None
    return candidates >= MIN_CANDIDATES and plain_head and model.tuned


class Pruner:
    """`current`, (T, V), has the logits of the cached suffix, which the candidates resemble."""

    def __init__(
        self,
        model: LanguageModel,
        prefix: PrefixCache,
        target: Tensor,
        current: Tensor,
        winners: int,
    ) -> None:
        self.model, self.prefix, self.winners = model, prefix, winners
        self.target = target.to(current.device)
        logprobs = current.log_softmax(dim=-1)
        likeliest = logprobs.amax(dim=0).index_fill(0, self.target, math.inf)
        tokens = likeliest.topk(min(SHORTLIST + len(target), len(likeliest))).indices
        self.head = model.network.get_output_embeddings().weight[tokens]
        self.listed = (
            (tokens == self.target[:, None]).int().argmax(dim=1)
        )  # target, in the shortlist
        losses = (-logprobs.gather(1, self.target[:, None])[:, 0]).tolist()
        cuts = {
            next(i for i in count(1) if sum(losses[i:]) <= max(0, min(nats, share * sum(losses))))
            for nats, share in STAGES
        }
        self.cuts = sorted(cuts | {len(target)})
        # The two heads may round a logit differently, so a bound must be clear of the best by this.
        self.slack = 64 * torch.finfo(self.head.dtype).eps if self.head.dtype.itemsize < 4 else 1e-3
        self.totals: list[float] = []  # of the candidates that have finished, lowest first

    def run(self, rows: Sequence[Ids], budget: Budget) -> Tensor:
        """Each row's mean loss, or infinity where it is certainly not among the winners."""
        prefix_lengths = [self.prefix.reusable(row, len(self.target)) for row in rows]
        order = sorted(range(len(rows)), key=lambda i: len(rows[i]) - prefix_lengths[i])
        batches = in_batches(
            order,
            lambda i: len(rows[i]) - prefix_lengths[i],
            budget,
            lambda batch: self._score_batch(
                [rows[i] for i in batch], [prefix_lengths[i] for i in batch]
            ),
        )
        totals = torch.tensor([total for batch in batches for total in batch])
        return totals[torch.tensor(order).argsort()] / len(self.target)

    def _score_batch(self, rows: Sequence[Ids], prefix_lengths: Sequence[int]) -> list[float]:
        length, tails = (
            len(self.target),
            [row[f:] for row, f in zip(rows, prefix_lengths, strict=True)],
        )
        continuations = Continuations(
            self.model, self.prefix, prefix_lengths, capacity=max(map(len, tails))
        )
        states = self.head.new_empty(len(rows), length, self.head.shape[1])
        bounds, totals, reached = [0.0] * len(rows), [math.inf] * len(rows), 0
        finished = list(self.totals)  # kept apart, since a batch that runs out of memory is rerun

        def advance(candidates: list[int], start: int, end: int) -> None:
            chosen = set(candidates)
            new = [
                tail[continuations.held[i] : len(tail) - length + end] if i in chosen else ()
                for i, tail in enumerate(tails)
            ]
            own = continuations.states(new, [(end - start) * bool(row) for row in new])
            own, index = (
                own.to(states.device).view(len(candidates), end - start, -1),
                sorted(candidates),
            )
            states[index, start:end] = own
            partial = _losses(unembed(self.model, own, self.head), self.listed[start:end])
            for candidate, loss in zip(index, partial, strict=True):
                bounds[candidate] += loss

        def finish(candidates: list[int]) -> None:
            exact = _losses(unembed(self.model, states[candidates]), self.target)
            for candidate, loss in zip(candidates, exact, strict=True):
                totals[candidate] = loss
            finished[:] = sorted(finished + exact)

        def surviving(candidates: list[int]) -> list[int]:
            limit = finished[self.winners - 1] if len(finished) >= self.winners else math.inf
            return sorted(
                (i for i in candidates if bounds[i] < limit + self.slack), key=bounds.__getitem__
            )

        candidates = list(range(len(rows)))
        for cut in self.cuts:
            if candidates:
                advance(candidates, reached, cut)
            candidates, reached = surviving(candidates), cut
            if candidates and cut < length and len(finished) < self.winners:
                # The best so far are finished first, which gives a limit for the rest.
                best, candidates = candidates[: self.winners + 2], candidates[self.winners + 2 :]
                advance(best, cut, length)
                finish(best)
                candidates = surviving(candidates)
        while candidates:
            finish(candidates[:FINISHED_AT_ONCE])
            candidates = surviving(candidates[FINISHED_AT_ONCE:])
        self.totals = finished
        return totals


def _losses(logits: Tensor, target: Tensor) -> list[float]:
    """(rows, tokens, V) to each row's summed cross-entropy. NaN becomes infinity."""
    losses = cross_entropy(logits, target) * len(target)
    return losses.nan_to_num(nan=math.inf, posinf=math.inf).tolist()
