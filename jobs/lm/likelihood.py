"""Log-probabilities of given tokens, with gradients, and with no work on padding."""

from collections.abc import Sequence

import torch
from torch import Tensor

from jobs.lm.batching import in_batches
from jobs.lm.fast.prefix_cache import tree_states, unembed
from jobs.lm.lstm import LstmForCausalLM
from jobs.lm.model import LanguageModel
from jobs.lm.plain import Ids, padded


def next_logits(
    model: LanguageModel, rows: Sequence[Ids], keep: Sequence[int], among: Tensor | None = None
) -> Tensor:
    """(sum(keep), vocabulary): the logits after each of the last `keep` tokens of each row.

    With `among`, (sum(keep), k), only those tokens' logits are worked out.
    """
    network, known = model.network, model.tuned
    if known and model.device.type == "cpu":
        states = tree_states(model, rows, keep)
    else:
        # Padding costs a GPU less than packing does.
        ids = padded(rows, model.device)
        ends = torch.tensor([len(row) for row in rows])[:, None]
        steps = torch.arange(ids.shape[1])
        wanted = ((steps < ends) & (steps >= ends - torch.tensor(keep)[:, None])).flatten()
        if isinstance(network, LstmForCausalLM):
            states = network.states(ids)
        elif known:
            states = network.get_decoder()(input_ids=ids, use_cache=False).last_hidden_state
        else:
            logits = network(input_ids=ids, use_cache=False).logits.flatten(0, 1)[wanted].float()
            return logits if among is None else logits.gather(1, among)
        states = states.flatten(0, 1).index_select(0, wanted.nonzero()[:, 0].to(states.device))
    if among is None:
        return unembed(model, states).float()
    if not known:
        return unembed(model, states).float().gather(1, among)
    head = model.network.get_output_embeddings().weight
    tokens, places = among.to(head.device).unique(return_inverse=True)
    own = torch.nn.functional.embedding(tokens, head, sparse=head.grad is not None and head.is_cpu)
    return unembed(model, states.to(head.device), own).float().gather(1, places)


def token_logprobs(
    model: LanguageModel, rows: Sequence[Ids], keep: Sequence[int], among: Tensor | None = None
) -> Tensor:
    """(sum(keep),): of the last `keep` tokens of each row, over the vocabulary or `among` some."""
    logits = next_logits(model, [row[:-1] for row in rows], keep, among)
    tokens = _last_tokens(rows, keep).to(logits.device)
    if among is not None:
        tokens = (among.to(logits.device) == tokens[:, None]).byte().argmax(dim=1)
    return -torch.nn.functional.cross_entropy(logits, tokens, reduction="none")


@torch.no_grad()
def read_rows(
    model: LanguageModel, rows: Sequence[Ids], keep: Sequence[int], ranks: bool = False
) -> list[Tensor]:
    """For each row, on the CPU: its last `keep` tokens' log-probabilities.

    With `ranks`, each is (keep, 2), with the tokens' ranks second.
    """

    def work(batch: Sequence[tuple[Ids, int]]) -> Tensor:
        own, kept = zip(*batch, strict=True)
        if not ranks:
            return token_logprobs(model, own, kept).cpu()
        logits = next_logits(model, [row[:-1] for row in own], kept)
        tokens = _last_tokens(own, kept).to(logits.device)
        logprobs = -torch.nn.functional.cross_entropy(logits, tokens, reduction="none")
        above = (logits > logits.gather(1, tokens[:, None])).sum(dim=1)
        return torch.stack([logprobs, above + 1], dim=1).cpu()

    pairs = list(zip(rows, keep, strict=True))
    batches = in_batches(pairs, lambda pair: len(pair[0]), model.logit_budget, work)
    return list(torch.cat(batches).split(list(keep)))


def _last_tokens(rows: Sequence[Ids], keep: Sequence[int]) -> Tensor:
    pairs = zip(rows, keep, strict=True)
    return torch.tensor([token for row, last in pairs for token in row[len(row) - last :]])
