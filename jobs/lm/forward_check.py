"""Holding the tuned forward pass against the model's own."""

import logging

import torch

from jobs.lm.batching import out_of_memory
from jobs.lm.fast.prefix_cache import Ids, PrefixCache, cache_prefix, last_logits
from jobs.lm.model import LanguageModel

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
    with model.plain_path():
        own = last_logits(model, PrefixCache(), [prompt], keep)[0].float().log_softmax(dim=-1)
    try:
        tuned = last_logits(model, cache_prefix(model, [prompt[:-keep]]), [prompt], keep)[0]
        gaps = own.exp() * (own - tuned.float().log_softmax(dim=-1))
        kl = gaps.masked_fill(own.isneginf(), 0).sum(dim=-1).mean().item()
        if kl <= TOLERANCE.get(model.network.dtype, 1e-4):
            return
        why = f"differs from the model's own (KL {kl:.2g})"
    except Exception as error:
        if out_of_memory(error):
            raise
        why = f"fails ({error})"
    model.tuned = False
    log.warning("%s: the tuned forward pass %s, so the model's own is used", model.name, why)
