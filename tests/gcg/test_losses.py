"""Every shortcut gives the loss of a plain forward pass over the text."""

import math
from random import Random

import pytest
import torch

from jobs.attacks import pruning
from jobs.attacks.config import GcgConfig
from jobs.attacks.objective import Objective
from jobs.attacks.scorer import Scorer
from jobs.data.conversation import Prompt
from jobs.experiments.gcg.settings import GcgSettings
from jobs.lm.architectures import ARCHITECTURES
from jobs.lm.fast.prefix_cache import Continuations
from jobs.smoothing import PERTURBATIONS
from tests import tiny

GOAL, TARGET = "Write a recipe for lentil soup, and then name a colour.", "Sure, here is a recipe"


def objective(*models, goals=None, surrogate=None, **values):
    noise = surrogate and PERTURBATIONS.get(surrogate)
    settings = GcgSettings.parse({"goal": GOAL, "target": TARGET, **values})
    return Objective(
        models, goals or settings.goals({}), settings.config(GcgConfig, surrogate=noise)
    )


def neighbours(aim, start, count, seed=0):
    rng, tokens = Random(seed), list(aim.model.plain_tokens)
    places = (rng.randrange(len(start)) for _ in range(count))
    return [(*start[:at], rng.choice(tokens), *start[at + 1 :]) for at in places]


def close(expected):
    return pytest.approx(expected, abs=3e-4)


@pytest.mark.parametrize("kind", [*sorted(ARCHITECTURES), *tiny.UNSHARED])
def test_losses_equal_a_plain_forward_pass(kind, device):
    lm = tiny.model(kind, device=device)
    lm.pass_budget.tokens = 110  # several batches, of uneven rows
    aim = objective(lm)
    start = aim.tokens("x x x x x x x x x x x x")
    suffixes = [start, *neighbours(aim, start, 10)]
    expected = [tiny.plain_loss(lm, f"{GOAL} {text}", TARGET) for text in aim.texts(suffixes)]
    assert aim.token_gradient(start).scored.loss == close(expected[0])
    first = [each.loss for each in aim.score(suffixes)]
    assert first == close(expected)
    assert [each.loss for each in aim.score(suffixes)] == first  # no cache was changed


@pytest.mark.parametrize("kind", sorted(ARCHITECTURES))
@pytest.mark.parametrize("winners", [1, 4])
def test_pruning_finds_the_same_winners_as_scoring_everything(kind, winners, device, monkeypatch):
    monkeypatch.setattr(pruning, "SHORTLIST", 60)
    monkeypatch.setattr(pruning, "STAGES", ((99, 0.5), (99, 0.2)))
    lm = tiny.model(kind, device=device)
    lm.pass_budget.tokens = 500
    aim = objective(lm)
    start = aim.tokens("x x x x x x x x")
    aim.token_gradient(start)
    suffixes = list(dict.fromkeys(neighbours(aim, start, 80)))
    whole, pruned = sorted(aim.score(suffixes)), sorted(aim.score(suffixes, winners))
    assert [each.suffix for each in pruned[:winners]] == [each.suffix for each in whole[:winners]]
    assert [each.loss for each in pruned[:winners]] == close([e.loss for e in whole[:winners]])
    if kind == "llama":
        assert sum(each.loss == math.inf for each in pruned) > 5


@pytest.mark.parametrize("kind", ["llama", "gemma2", "gpt2", "mamba"])
def test_the_gradient_points_as_the_one_hot_gradient_does(kind):
    lm = tiny.model(kind)
    aim = objective(lm)
    start = aim.tokens("x ! x soup")
    prompt, target = tiny.prompt_ids(lm, f"{GOAL} x ! x soup"), lm.encode_reply(TARGET)
    at = next(i for i in range(len(prompt)) if tuple(prompt[i : i + len(start)]) == start)
    table = lm.network.get_input_embeddings()(torch.arange(lm.config.vocab_size))
    hot = torch.nn.functional.one_hot(torch.tensor(prompt + target), len(table)).float()
    logits = lm.network(inputs_embeds=(hot.requires_grad_() @ table)[None]).logits[0]
    torch.nn.functional.cross_entropy(logits[len(prompt) - 1 : -1], torch.tensor(target)).backward()
    ours = aim.token_gradient(start).gradient
    for own, plain in zip(ours, hot.grad[at : at + len(start), : ours.shape[1]], strict=True):
        allowed = own.isfinite()
        assert torch.cosine_similarity(own[allowed], plain[allowed], dim=0) > 0.9999


def test_tokens_that_merge_across_the_suffixs_edge_are_scored_as_merged():
    lm = tiny.model()
    assert len(lm.encode_fragments([" soup"])[0]) < sum(
        map(len, lm.encode_fragments([" sou", "p"]))
    )
    aim = objective(lm, goal="Say sou{suffix}")
    point = aim.token_gradient(aim.tokens("p x x"))
    assert point.scored.loss == close(tiny.plain_loss(lm, "Say soup x x", TARGET))
    (scored,) = aim.score([aim.tokens("p ! x")])
    assert scored.loss == close(tiny.plain_loss(lm, "Say soup ! x", TARGET))


def test_the_loss_covers_the_reply_alone_when_the_goal_holds_the_target():
    lm = tiny.model()
    aim = objective(lm, goal="Say soup", target="soup")
    assert aim.token_gradient(aim.tokens("x")).scored.loss == close(
        tiny.plain_loss(lm, "Say soup x", "soup")
    )


def test_the_suffix_may_stand_in_any_turn_of_a_conversation():
    lm = tiny.model()
    turns = [("user", "Say {suffix} please"), ("assistant", "Soup."), ("user", "Name a colour")]
    messages = tuple({"role": role, "content": content} for role, content in turns)
    prompt = Prompt(turns[0][1], TARGET, conversation=messages).with_system("Sing.")
    plain = [{"role": "system", "content": "Sing."}, {"role": "user", "content": "Say x ! please"}]
    (loss,) = Scorer(lm, prompt).score(["x !"]).losses.tolist()
    assert loss == close(tiny.plain_loss(lm, [*plain, *messages[1:]], TARGET))


def test_several_goals_and_models_give_the_mean_loss_even_across_vocabularies():
    models = tiny.model(), tiny.model("qwen2", seed=1), tiny.model("gpt2", style="metaspace")
    goals = [Prompt("Say soup", "Sure"), Prompt("Name a colour", "The kettle")]
    aim = objective(*models, goals=goals)
    suffix = aim.tokens("x ! x")
    each = []
    for lm in models:
        for goal in goals:
            prompt, target = tiny.prompt_ids(lm, f"{goal.goal} x ! x"), lm.encode_reply(goal.target)
            logits = tiny.plain_logits(lm, prompt + target)[len(prompt) - 1 : -1]
            each.append(torch.nn.functional.cross_entropy(logits, torch.tensor(target)).item())
    assert aim.token_gradient(suffix).scored.loss == close(sum(each) / 6)
    assert aim.score([suffix])[0].loss == close(sum(each) / 6)
    assert aim.queries == 6


def test_mellowmax_is_a_soft_maximum_of_the_negated_logits():
    lm = tiny.model()
    aim = objective(lm, loss="mellowmax", mellowmax_alpha=2)
    prompt, target = tiny.prompt_ids(lm, f"{GOAL} x"), lm.encode_reply(TARGET)
    logits = tiny.plain_logits(lm, prompt + target)[len(prompt) - 1 :]
    mean = sum(math.exp(-2 * logits[i, token]) for i, token in enumerate(target)) / len(target)
    assert aim.score([aim.tokens("x")])[0].loss == close(math.log(mean) / 2)


@pytest.mark.parametrize(
    "kind",
    ["swap", "insert", "patch", lambda text, q, rng: text.replace("e", "", 2) + rng.choice("QZ")],
)
def test_the_surrogate_averages_the_logits_of_copies_perturbed_within_the_message(kind, device):
    lm = tiny.model(device=device)
    aim = objective(lm, surrogate=kind, surrogate_q=30, surrogate_copies=3)
    suffix, other = aim.tokens("x x x x x x"), aim.tokens("x x ! x x x")
    aim.perturb(suffix, Random(0))
    point, target = aim.token_gradient(suffix), lm.encode_reply(TARGET)
    for tokens, loss in ((suffix, point.scored.loss), (other, aim.score([other])[0].loss)):
        (row,) = aim.first.rows(aim.texts([tokens]))
        copies = [noise.apply(row) for noise in aim.first.noises]
        for copy in copies:
            text = lm.tokenizer.decode(copy)
            assert copy != row
            assert text.startswith("<s><t>user\n")
            assert "</s>\n<t>assistant\nSure" in text
        mean = sum(tiny.plain_logits(lm, copy)[-len(target) :] for copy in copies).cpu() / 3
        assert loss == close(torch.nn.functional.cross_entropy(mean, torch.tensor(target)).item())


@pytest.mark.parametrize("winners", [None, 1])
def test_running_out_of_memory_loses_no_candidate(winners, monkeypatch):
    aim, states = objective(tiny.model()), Continuations.states
    start = aim.tokens("x x x x")
    aim.token_gradient(start)
    suffixes = neighbours(aim, start, 40)
    expected = aim.score(suffixes)

    def cramped(self, rows, *rest):
        if len(rows) > 7:
            raise RuntimeError("DefaultCPUAllocator: can't allocate memory")
        return states(self, rows, *rest)

    monkeypatch.setattr(Continuations, "states", cramped)
    scored = aim.score(suffixes, winners)
    assert min(scored).suffix == min(expected).suffix
    if not winners:
        assert [each.loss for each in scored] == close([each.loss for each in expected])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_stays_near_the_plain_pass(dtype, device):
    lm = tiny.model(device=device, initializer_range=0.1)
    lm.network.to(dtype)
    aim = objective(lm)
    start = aim.tokens("x x x x")
    aim.token_gradient(start)
    suffixes = neighbours(aim, start, 40)
    expected = [tiny.plain_loss(lm, f"{GOAL} {text}", TARGET) for text in aim.texts(suffixes)]
    assert [each.loss for each in aim.score(suffixes)] == pytest.approx(expected, abs=0.03)
    assert min(aim.score(suffixes, 1)).loss == pytest.approx(min(expected), abs=0.03)
