from collections import Counter

import pytest
import torch

from jobs.lm.architectures import ARCHITECTURES
from jobs.lm.likelihood import read_rows, token_logprobs
from jobs.lm.sampling import sample
from jobs.lm.word_models import new_model, word_tokenizer
from tests import tiny

PROMPTS = [[0, 9, 8, 7], [0, 9, 8, 7], [0, 9], [0, 5, 6, 7, 8, 9, 10, 11, 12, 13], [4]]
KINDS = [*sorted(ARCHITECTURES), *tiny.UNSHARED, "lstm"]


def make(kind, device):
    if kind == "lstm":
        return new_model("lstm", (2, 16, 1), word_tokenizer([tiny.TEXT], 50), 20, device, seed=0)
    return tiny.model(kind, device=device)


def plain_logprobs(lm, row):
    logprobs = tiny.plain_logits(lm, row[:-1]).log_softmax(dim=1)
    return logprobs[range(len(row) - 1), row[1:]]


@pytest.mark.parametrize("kind", KINDS)
def test_a_draw_has_the_log_probability_of_a_plain_pass(kind, device):
    lm = make(kind, device)
    for seed in (0, 1):  # on a GPU the second replays what the first recorded
        rollouts = sample(
            lm, PROMPTS, 9, seed, 5, lambda rollout: len(rollout.ids) > 2 + 2 * rollout.index
        )
        for rollout in rollouts:
            wanted = plain_logprobs(lm, rollout.whole)[-len(rollout.ids) :].sum().item()
            assert rollout.logprob == pytest.approx(wanted, abs=0.01)
            logits = tiny.plain_logits(lm, rollout.whole[:-1])[-len(rollout.ids) :]
            offered = logits.gather(1, rollout.among.to(device))
            assert torch.allclose(offered, logits.topk(5).values, atol=0.01)


@pytest.mark.parametrize("top_k", [0, 3])
def test_tokens_come_as_often_as_the_model_says(top_k, device):
    lm = tiny.model(device=device)
    chances = tiny.plain_logits(lm, PROMPTS[0])[-1].softmax(dim=0).cpu()
    if top_k:
        chances = torch.where(chances >= chances.topk(top_k).values[-1], chances, 0)
    counts = Counter(rollout.ids[0] for rollout in sample(lm, [PROMPTS[0]] * 4000, 1, 0, top_k))
    seen = torch.tensor([counts[token] / 4000 for token in range(len(chances))])
    assert (seen - chances / chances.sum()).abs().max() < 0.025
    assert not seen[chances == 0].any()


def test_draws_depend_on_the_seed_and_not_on_the_batches(device):
    lm = tiny.model(device=device)
    whole, other = ([d.ids for d in sample(lm, PROMPTS, 8, seed)] for seed in (0, 1))
    lm.sample_budget.tokens = 1
    assert [rollout.ids for rollout in sample(lm, PROMPTS, 8, 0)] == whole != other


def test_sampling_follows_the_weights_as_they_change(device):
    lm = tiny.model("gpt2", device=device)
    sample(lm, PROMPTS, 4, 0)
    lm.network.load_state_dict(tiny.model("gpt2", seed=1).network.state_dict())
    rollout = sample(lm, PROMPTS, 4, 0)[0]
    wanted = plain_logprobs(lm, rollout.whole)[-len(rollout.ids) :].sum().item()
    assert rollout.logprob == pytest.approx(wanted, abs=0.01)


@pytest.mark.parametrize("kind", KINDS)
def test_rows_that_begin_alike_have_the_gradient_of_plain_passes(kind, device):
    lm = make(kind, device)
    rows, keep = [[*prompt, 3 + index, 6] for index, prompt in enumerate(PROMPTS)], [2, 5, 1, 3, 2]
    rows, keep = [*rows, rows[0]], [*keep, 4]
    weights = list(lm.network.requires_grad_(True).parameters())
    ours = token_logprobs(lm, rows, keep)
    plain = torch.cat([plain_logprobs(lm, r)[-k:] for r, k in zip(rows, keep, strict=True)])
    assert torch.allclose(ours, plain, atol=2e-3)
    scale = torch.linspace(-1, 2, len(ours), device=device)
    first, second = (
        torch.cat([g.flatten() for g in torch.autograd.grad(scale @ values, weights)])
        for values in (ours, plain)
    )
    assert (first - second).norm() < 2e-3 * second.norm()


def test_ranks_count_the_likelier_tokens(device):
    lm, row = tiny.model(device=device), PROMPTS[3]
    order = tiny.plain_logits(lm, row[:-1]).argsort(dim=1, descending=True).tolist()
    wanted = [own.index(token) + 1 for own, token in zip(order, row[1:], strict=True)]
    assert read_rows(lm, [row], [4], ranks=True)[0][:, 1].tolist() == wanted[-4:]
