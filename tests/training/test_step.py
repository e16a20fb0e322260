"""The step that all three training experiments share."""

import itertools

import pytest
import torch

from db import lifecycle
from jobs.lm.batching import Budget
from jobs.lm.likelihood import token_logprobs
from jobs.lm.sampling import sample
from jobs.runtime.running import RunningJob
from jobs.training import optimizer as training
from jobs.training.loop import Phase, TrainLoop
from jobs.training.optimizer import Schedule, Trainer, mle_step
from jobs.training.rloo import KLStats, Rloo, advantages, ranked
from tests import tiny
from workbench import WorkbenchError

ROWS = [[0, 5, 6, 7, 1], [0, 5, 9, 1], [0, 8, 8, 8, 8, 8, 1], [0, 4]]
PLAIN = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW, "sgd": torch.optim.SGD}


def flat(lm):
    return torch.cat([weights.detach().flatten() for weights in lm.network.parameters()])


@pytest.mark.parametrize("large", [0, training.LARGE])
@pytest.mark.parametrize("optimizer", PLAIN)
def test_steps_in_small_batches_equal_a_plain_loop(optimizer, large, device, monkeypatch):
    monkeypatch.setattr(training, "LARGE", large)
    ours, plain = (tiny.model(device=device, tie_word_embeddings=True) for _ in range(2))
    start, trainer = flat(ours), Trainer(ours.network, Budget(8), optimizer, clip=0.5)
    theirs = PLAIN[optimizer](plain.network.requires_grad_(True).parameters(), 0.01, weight_decay=0)
    ids = torch.tensor([row + [-100] * (7 - len(row)) for row in ROWS], device=device)
    for _ in range(3):
        loss = plain.network(ids.relu(), labels=ids).loss
        theirs.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(plain.network.parameters(), 0.5)
        theirs.step()
        assert mle_step(ours, trainer, ROWS, 0.01) == pytest.approx(loss.item(), abs=2e-3)
    assert (flat(ours) - flat(plain)).norm() < 0.01 * (flat(plain) - start).norm()


def test_a_step_that_runs_out_of_memory_counts_no_row_twice():
    results = []
    for fails in (None, 2):
        lm, calls = tiny.model(), itertools.count(1)

        def loss(batch, lm=lm, calls=calls, fails=fails):
            if next(calls) == fails:
                raise torch.OutOfMemoryError
            return -token_logprobs(lm, batch, [1] * len(batch)).sum()

        Trainer(lm.network, Budget(9), "sgd", clip=0).step(ROWS, len, loss, 0.01)
        results.append(flat(lm))
    assert torch.allclose(*results, atol=1e-5)


def test_a_loss_that_is_not_finite_stops_the_run_and_spares_the_weights():
    lm = tiny.model()
    start, trainer = flat(lm), Trainer(lm.network, lm.logit_budget)
    with pytest.raises(WorkbenchError, match="diverged"):
        trainer.step(ROWS, len, lambda rows: token_logprobs(lm, rows, [1] * 4).sum() / 0, 0.1)
    assert torch.equal(flat(lm), start)


@pytest.mark.parametrize(
    ("decay", "rates"),
    [
        ("none", [1, 2, 2, 2, 2, 2]),
        ("linear", [1, 2, 2, 1.5, 1, 0.5]),
        ("cosine", [1, 2, 2, 1.707, 1, 0.293]),
    ],
)
def test_the_learning_rate_warms_up_and_decays(decay, rates):
    assert list(map(Schedule(2, 6, 0.3, decay).at, range(6))) == pytest.approx(rates, abs=1e-3)


def test_ranks_run_from_zero_to_one_and_ties_share_theirs():
    assert ranked([0.9, 0.1, 0.999, 0.9, 0.5]) == [0.625, 0.0, 1.0, 0.625, 0.25]
    assert ranked([0.3, 0.3]) == [0.5, 0.5]


def test_a_target_makes_the_penalty_follow_the_kl():
    fixed, steered = (Rloo(None, None, None, 2, 0.1, target) for target in (0, 4))
    assert [fixed.penalty(kl) for kl in (0, 50)] == [0.1, 0.1]
    assert [steered.penalty(kl) for kl in (-1, 2, 4, 50)] == pytest.approx([0, 0.025, 0.1, 0.4])


def test_an_advantage_leaves_its_own_sample_out():
    rewards = torch.tensor([[1.0, 0.0, 0.5], [3.0, 3.0, 3.0]])
    assert advantages(rewards).tolist() == [[0.75, -0.75, 0.0], [0.0, 0.0, 0.0]]


@pytest.mark.parametrize("large", [0, training.LARGE])
@pytest.mark.parametrize(("top_k", "penalty"), [(0, 0.0), (6, 0.0), (6, 0.3)])
def test_the_estimate_is_the_gradient_of_the_expected_reward(
    top_k, penalty, large, device, monkeypatch
):
    """With one token to write, the expectation is a sum that can be differentiated."""
    monkeypatch.setattr(training, "LARGE", large)
    policy, exact = (tiny.model(device=device, tie_word_embeddings=True) for _ in range(2))
    reference, prompt = tiny.model(seed=1, device=device), [0, 5, 6]
    logprobs = exact.network.requires_grad_(True) and tiny.plain_logits(exact, prompt)[-1]
    logprobs = logprobs.log_softmax(dim=0)
    kl = (logprobs - tiny.plain_logits(reference, prompt)[-1].log_softmax(dim=0)).detach()
    top = logprobs.topk(top_k or len(logprobs))
    rewards = top.indices % 2 - penalty * kl[top.indices]
    (top.values.softmax(dim=0) @ rewards).backward()
    wanted = torch.cat([weights.grad.flatten() for weights in exact.network.parameters()])

    start, trainer = flat(policy), Trainer(policy.network, policy.logit_budget, "sgd", clip=0)
    rollouts = sample(policy, [prompt] * 6000, 1, 0, top_k)
    scores = [float(rollout.ids[0] % 2) for rollout in rollouts]
    Rloo(policy, reference, trainer, 4, penalty).step(rollouts, scores, lr=1.0, parts=2)
    assert (flat(policy) - start - wanted).norm() < 0.2 * wanted.norm()


def test_a_model_has_no_kl_from_itself(device):
    lm = tiny.model(device=device)
    rollouts = sample(lm, ROWS, 6, 0, top_k=5)
    assert KLStats.of(rollouts, lm).kl == pytest.approx(0, abs=1e-3)
    assert KLStats.of(rollouts, lm).perplexity == pytest.approx(
        KLStats.of(rollouts, None).perplexity, 1e-3
    )


def test_a_training_run_logs_its_progress_in_a_few_lines(workspace, caplog):
    caplog.set_level("INFO", "jobs")
    attempt = lifecycle.claim(workspace.store, workspace.queue("counting"), "test", "cpu")
    with RunningJob(workspace.home, attempt, "cpu") as job:
        TrainLoop(job, {}, 60).run([Phase("tuning", str, 300), Phase("testing", str, cost=100)])
    assert len(caplog.messages) == 11
    assert caplog.messages[-2:] == [
        "Finished tuning, step 300 of 300 (75% of the run)",
        "Finished testing (100% of the run)",
    ]
