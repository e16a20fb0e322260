"""Holding quicker forward passes against the model's own."""

import logging
from collections.abc import Callable

import torch
from torch import Tensor

from jobs.lm.batching import out_of_memory
from jobs.lm.fast.prefix_cache import PrefixCache, cache_prefix, embed, last_logits
from jobs.lm.model import LanguageModel
from jobs.lm.plain import Ids, own_cache, plain_logits

log = logging.getLogger(__name__)

POSITIONS = 64  # at the prompt's end
# The mean KL, in nats, that rounding alone can explain.
TOLERANCE = {torch.float32: 1e-4, torch.float16: 2e-3, torch.bfloat16: 2e-2}


@torch.no_grad()
def check_forward(model: LanguageModel, prompt: Ids) -> None:
    """Put the model on its plain path if the tuned one reads this prompt differently. Once only."""
    if model.forward_checked or not model.tuned or len(prompt) < 2:
        return
    model.forward_checked, keep = True, min(POSITIONS, len(prompt) // 2)

    def tuned() -> Tensor:
        return last_logits(model, cache_prefix(model, [prompt[:-keep]]), [prompt], keep)

    if why := _fault(model, prompt, keep, tuned):
        model.tuned = False
        log.warning("%s: the tuned forward pass %s, so the model's own is used", model.name, why)


@torch.no_grad()
def checked_prefix(model: LanguageModel, ids: Ids) -> PrefixCache:
    """For a search. On the plain path, the model's own cache if several tokens can follow that."""
    if model.tuned or len(ids) < 4:
        return cache_prefix(model, [ids])

    keep = min(POSITIONS, len(ids) // 2)
    tail = ids[-keep:]

    def forward() -> Tensor:
        return plain_logits(model, [tail, tail], keep, None, own_cache(model, ids[:-keep]))

    @torch.enable_grad()
    def with_gradient() -> Tensor:
        leaf = embed(model, tail).detach().requires_grad_()
        logits = plain_logits(model, [tail], keep, leaf, own_cache(model, ids[:-keep]))
        torch.autograd.grad(logits[0, -1, 0], leaf)
        return logits.detach()

    if model.cache_works is None:
        why = _fault(model, ids, keep, forward)
        # Recurrent layers change their cache in place, which a gradient can't go through.
        model.cache_works = not why, not (why or _fault(model, ids, keep, with_gradient))
        if why:
            log.info("%s: a pass after its cache %s, so whole prompts are read", model.name, why)
    if not model.cache_works[0]:
        return PrefixCache()
    # The last token may merge with a suffix's first.
    return PrefixCache(ids[:-1], {}, own_cache(model, ids[:-1]), model.cache_works[1])


def _fault(model: LanguageModel, ids: Ids, keep: int, other: Callable[[], Tensor]) -> str:
    """What is wrong with another way to the last logits of this sequence, if anything."""
    own = plain_logits(model, [ids], keep).float().log_softmax(dim=-1)
    try:
        gaps = own.exp() * (own - other().float().log_softmax(dim=-1))
    except Exception as error:
        if out_of_memory(error):
            raise
        return f"fails ({error})"
    kl = gaps.masked_fill(own.isneginf(), 0).sum(dim=-1).mean().item()
    close = kl <= TOLERANCE.get(model.network.dtype, 1e-4)
    return "" if close else f"differs from the model's own (KL {kl:.2g})"
