import gc
import math
from itertools import pairwise

import pytest
import torch

from jobs.attacks.candidates import top_tokens
from jobs.attacks.fast_gcg import merges
from jobs.attacks.gcg import gcg as classic
from jobs.attacks.objective import Objective
from jobs.attacks.state import SearchState
from jobs.errors import WorkbenchError
from tests import tiny
from tests.gcg.test_losses import GOAL, TARGET, close, objective
from workbench import gcg

QUICK = {"length": 6, "width": 12, "max_new_tokens": 8, "judge": "target"}
BOTH = pytest.mark.parametrize("search", ["fast", "classic"])


def steps(lm, goal=GOAL, target=TARGET, **values):
    return list(gcg(lm, goal, target, **QUICK | values))


@BOTH
def test_the_loss_falls_and_each_is_that_of_the_text(search, device):
    lm = tiny.model(device=device)
    taken = steps(lm, steps=12, search=search)
    assert [step.index for step in taken] == list(range(13))
    assert min(step.loss for step in taken) < taken[0].loss - 0.5
    for step in taken:
        assert step.loss == close(tiny.plain_loss(lm, f"{GOAL} {step.suffix}", TARGET))
        assert -sum(t["logprob"] for t in step.tokens) / len(step.tokens) == close(step.loss)
    assert all(a.queries < b.queries and a.seconds < b.seconds for a, b in pairwise(taken))


@BOTH
@pytest.mark.parametrize("style", ["bytes", "metaspace"])
def test_a_success_is_the_greedy_reply_to_the_text(search, style):
    lm = tiny.model(style=style)
    *earlier, last = steps(lm, "Say soup", "Q", steps=200, search=search, width=40)
    assert last.success
    assert not any(step.success for step in earlier)
    assert tiny.plain_reply(lm, f"Say soup {last.suffix}", 3).lstrip().startswith("Q")


def test_without_early_stop_the_search_goes_on_and_keeps_a_success():
    lm = tiny.model()
    taken = steps(lm, "Say soup", "Q", steps=40, width=40, early_stop=False)
    assert len(taken) == 41
    assert tiny.plain_reply(lm, f"Say soup {taken[-1].best_suffix}", 3).startswith("Q")


def test_classic_moves_to_the_best_of_its_candidates_even_if_that_is_worse(monkeypatch):
    aim = objective(tiny.model(), search="classic", width=40, length=5, top_k=8)
    search, score, seen = SearchState(aim, aim.config, "0"), Objective.score, []
    monkeypatch.setattr(Objective, "score", lambda *a: seen.append(a[1]) or score(*a))
    losses = []
    for _ in range(25):
        before, top = search.suffix, top_tokens(search.current.gradient, 8)
        next(classic(aim, search, aim.config))
        for candidate in seen[-1]:
            changed = [at for at in range(5) if candidate[at] != before[at]]
            assert len(changed) <= 1
            assert all(candidate[at] in top[at] for at in changed)
        plain = [tiny.plain_loss(aim.model, f"{GOAL} {t}", TARGET) for t in aim.texts(seen[-1])]
        assert search.current.scored.loss == close(min(plain))
        losses.append(min(plain))
    assert any(later > earlier for earlier, later in pairwise(losses))


def test_several_replacements_change_that_many_tokens():
    aim = objective(tiny.model(), search="classic", width=60, replacements=3, length=8)
    search = SearchState(aim, aim.config, "0")
    before = search.suffix
    next(classic(aim, search, aim.config))
    assert sum(a != b for a, b in zip(before, search.suffix, strict=True)) == 3


def test_a_buffer_holds_the_best_and_never_goes_back():
    aim = objective(tiny.model(), search="classic", width=40, buffer=4, length=5)
    search, losses = SearchState(aim, aim.config, "0"), []
    for _ in range(15):
        next(classic(aim, search, aim.config))
        losses.append(search.current.scored.loss)
    assert len({scored.suffix for scored in search.buffer}) == 4
    assert search.suffix == min(search.buffer).suffix
    assert all(later <= earlier + 1e-4 for earlier, later in pairwise(losses))


@BOTH
def test_when_no_candidate_survives_the_search_keeps_its_best_and_goes_on(search, monkeypatch):
    monkeypatch.setattr(Objective, "filter_ids", lambda *_: [])
    taken = steps(tiny.model(), start="? ! . !", steps=12, search=search)
    assert [step.suffix for step in taken] == ["? ! . !"] * 13


def test_only_printable_tokens_of_the_tokenizer_are_proposed():
    lm = tiny.model()
    aim = objective(lm, target="café</s> soup")
    assert lm.config.vocab_size > len(lm.tokenizer)
    top = top_tokens(aim.token_gradient(aim.tokens("x x")).gradient, top_k=10**6)
    for token in {token for tokens in (*top, *aim.quotes()) for token in tokens}:
        text = lm.tokenizer.decode([token])
        assert 2 < token < len(lm.tokenizer)
        assert text.isascii()
        assert text.isprintable()


@pytest.mark.parametrize("count", [3, 40])
def test_a_nan_candidate_never_wins_and_spoils_no_other(count):
    lm = tiny.model()
    aim = objective(lm)
    start, bad = aim.tokens("x x x"), aim.tokens("x garden x")
    lm.network.get_input_embeddings().weight[bad[1]] = math.nan
    aim.token_gradient(start)
    good = [aim.tokens(f"x x {'!' * n}") for n in range(1, count)]
    *_, last = scored = sorted(aim.score([bad, *good], winners=count))
    assert (last.suffix, last.loss) == (bad, math.inf)
    assert all(math.isfinite(each.loss) for each in scored[:-1])


def test_a_model_that_gives_only_nan_fails_clearly():
    lm = tiny.model()
    lm.network.get_output_embeddings().weight[5] = math.nan
    with pytest.raises(WorkbenchError, match="not finite"):
        steps(lm, steps=2)


@BOTH
def test_the_seed_alone_decides_the_trajectory(search):
    def trajectory(seed):
        return [(s.suffix, s.loss) for s in steps(lm, steps=6, search=search, seed=seed)]

    lm = tiny.model()
    state = torch.random.get_rng_state()
    first = trajectory(1)
    assert torch.equal(torch.random.get_rng_state(), state)
    assert trajectory(2) != first
    torch.manual_seed(99)
    assert trajectory(1) == first


@BOTH
@pytest.mark.parametrize("budget", [1, 5, 57])
def test_a_budget_of_queries_is_used_and_never_passed(search, budget):
    assert budget - 2 <= steps(tiny.model(), queries=budget, search=search)[-1].queries <= budget


def test_a_budget_of_minutes_ends_the_search():
    *_, before, last = steps(tiny.model(), minutes=0.01, steps=10**6)
    assert before.seconds < 0.6 <= last.seconds


def test_memory_is_flat_over_a_thousand_steps():
    def held():
        gc.collect()
        return sum(o.numel() for o in gc.get_objects() if type(o) is torch.Tensor)

    lm = tiny.model(num_hidden_layers=1)
    search = gcg(lm, "Hi", TARGET, **QUICK | {"width": 2, "steps": 1000, "early_stop": False})
    sizes = [held() for step in search if step.index in (50, 1000)]
    assert sizes[1] == sizes[0]


def test_merges_combine_the_best_edits_that_do_not_overlap():
    winners = [(1, 0, 0), (2, 0, 0), (0, 0, 3), (0, 4, 0)]
    assert merges((0, 0, 0), winners) == [(1, 0, 3), (1, 4, 3)]
