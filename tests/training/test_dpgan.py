import math

import pytest
import torch

from jobs.experiments.dpgan.metrics import TextMetrics
from jobs.experiments.dpgan.settings import DpganSettings
from jobs.lm.word_models import END, START, encode, new_model, word_tokenizer
from jobs.training.dpgan import Dpgan, DpganConfig, returns
from tests import tiny
from workbench import UsageError, WorkbenchError, generate, load_model

TEXTS = ["a cat sits on a mat", "a dog runs", "the cat runs home", "a bird sings"]
FAULTS = [name for name in DpganSettings.model_fields if name.startswith("fault_")]
WORDS = word_tokenizer(TEXTS, 50)
REAL = encode(WORDS, TEXTS)
FAKES = [[*line, END] for line in encode(WORDS, ["mat mat dog", "on the a", "sings sits"])]


def gan(device="cpu", **values):
    models = (new_model("lstm", (1, 16, 1), WORDS, 6, device, seed) for seed in (0, 1))
    return Dpgan(*models, DpganSettings(**values).config(DpganConfig), [(3,) * 6])


def logprobs(lm, row):
    with torch.no_grad():
        return tiny.plain_logits(lm, [START, *row[:-1]]).log_softmax(1)[range(len(row)), row].cpu()


def test_returns_follow_the_papers_formula():
    rewards = [[1.0, 2.0, 6.0], [4.0]]
    wanted = [
        sum(0.5**i * r * sum(row) / len(row) for i, r in enumerate(row) if i >= t)
        for row in rewards
        for t in range(len(row))
    ]
    assert torch.cat(returns(list(map(torch.tensor, rewards)), 0.5, False)).tolist() == wanted


def test_with_a_baseline_no_line_gains_by_length():
    even = returns([torch.full((9,), 2.0), torch.full((2,), 2.0)], 1.0, True)
    assert not torch.cat(even).any()


def test_a_words_reward_is_the_discriminators_surprise(device):
    own = gan(device, bound_rewards=False)
    for fake, rewards in zip(FAKES, own.rewards(FAKES), strict=True):
        assert torch.allclose(rewards, -logprobs(own.discriminator, fake), atol=1e-3)


@pytest.mark.parametrize("reversed_", [False, True])
def test_the_discriminator_learns_to_reward_real_lines(reversed_, device):
    own = gan(device, fault_sign=reversed_)
    for _ in range(30):
        own.discriminator_step(REAL, FAKES)
    real, fake = (torch.cat(own.rewards(x)) for x in ([[*line, END] for line in REAL], FAKES))
    assert (real.mean() > fake.mean() + 0.3, fake.mean() > real.mean() + 0.3) == (
        not reversed_,
        reversed_,
    )
    assert max(real.max(), fake.max()) <= math.log(len(WORDS)) + 1e-6


@pytest.mark.parametrize("fault", [None, "fault_no_gradient"])
def test_the_generator_moves_towards_the_better_rewarded_fake(fault, device):
    own = gan(device, **{fault: True} if fault else {})
    own.rewards = lambda fakes: [torch.full((4,), 3.0), torch.full((4,), 1.0)]

    def lead():
        return (logprobs(own.generator, FAKES[0]) - logprobs(own.generator, FAKES[1])).sum()

    before = lead()
    own.policy_gradient_step(FAKES[:2], 0.01)
    assert lead() == before if fault else lead() > before + 0.1


def test_no_fault_is_on_by_default():
    for preset in ("small", "paper"):
        settings = DpganSettings.parse(DpganSettings.PRESETS[preset])
        assert not any(getattr(settings, fault) for fault in FAULTS)
    assert not any(getattr(DpganSettings(), fault) for fault in FAULTS)


def test_each_fault_changes_a_run_in_its_own_way(train, workspace):
    runs = [train("dpgan", rounds=1, **{f: True} if f else {}) for f in (None, *FAULTS)]
    assert len({(run["summary"]["nll"], run["summary"]["reward"]) for run in runs}) == len(runs)
    table = next(workspace.tokens(runs[1 + FAULTS.index("fault_start_token")]["id"], "rewards"))
    assert table["positions"][0]["token"] == "<s>"


def test_measures_count_real_tokens_and_copies():
    own, measures = gan(), TextMetrics(REAL[:2], REAL[2:])
    wanted = -torch.cat([logprobs(own.generator, [*line, END]) for line in REAL[2:]]).mean()
    assert measures.nll(own.generator, 10) == pytest.approx(wanted.item(), abs=1e-5)
    values = measures.of_samples([REAL[0], REAL[2], REAL[2], tuple(FAKES[0][:-1])])
    assert (values["copied"], values["repeats"], values["length"]) == (1 / 4, 1 / 13, 17 / 4)


def test_lagging_targets_collapse_a_run_which_is_flagged_and_keeps_its_best(train, workspace):
    values = {"preset": "collapse", "width": 32, "layers": 1, "batch": 32, "mle_epochs": 4}
    run = train("dpgan", **values, rounds=6, generator_steps=10, adversarial_rate=0.003)
    summary = run["summary"]
    assert (summary["position2_token"], summary["position2_probability"] > 0.9) == ("a", True)
    assert summary["flags"][0].startswith(f"Collapse from round {summary['collapse_round']}")
    assert summary["best_round"] < summary["collapse_round"]
    best = load_model(str(workspace.home.run_folder(run["id"]) / "models" / "model"), "cpu")
    ids = best.tokenizer("a")["input_ids"]
    assert tiny.plain_logits(best, ids)[-1].softmax(dim=0)[ids[-1]] < 0.2


@pytest.mark.parametrize("generator", ["lstm", "gpt2"])
def test_a_kept_generator_starts_another_run_where_it_left_off(generator, train, workspace, device):
    first = train("dpgan", device, generator=generator, layers=1)
    start = f"run:{first['id']}/mle"
    with pytest.raises(WorkbenchError, match="layers=1 and width=8"):
        train("dpgan", start=start, layers=2)
    second = train("dpgan", device, start=start)
    assert second["summary"]["bleu2_mle"] == first["summary"]["bleu2_mle"]
    assert second["summary"]["nll"] == pytest.approx(first["summary"]["nll"], abs=1e-3)
    kept = load_model(str(workspace.home.run_folder(first["id"]) / "models" / "last"), device)
    asked = [{"role": "user", "content": "a cat"}]
    assert generate(kept, [asked], 3) == [tiny.plain_reply(kept, asked, 3)]


def test_a_width_that_the_heads_do_not_divide_is_refused(queue):
    with pytest.raises(UsageError, match="doesn't divide among 3 heads"):
        queue("dpgan", generator="gpt2", heads=3)
