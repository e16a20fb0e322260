import string
from collections import Counter
from itertools import combinations, product
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobs.defences.certificate import defeat_probability, defence_success_probability, estimate_k
from jobs.defences.smoothllm import vote
from jobs.smoothing import perturb, share_of
from plots.stats import wilson
from workbench import SmoothLLM, WorkbenchError

KINDS = st.sampled_from(["swap", "insert", "patch"])


@given(st.text(max_size=80), KINDS, st.integers(0, 100), st.randoms(use_true_random=False))
def test_a_perturbation_touches_exactly_its_share(text, kind, q, rng):
    copy, places = perturb(text, kind, q, rng)
    assert len(set(places)) == len(text) * q // 100
    assert all(copy[at] in string.printable for at in places)
    rest = [char for at, char in enumerate(copy) if at not in places]
    assert rest == [c for at, c in enumerate(text) if kind == "insert" or at not in places]
    if kind == "insert":
        assert 0 not in places
        assert not {at + 1 for at in places} & set(places)
    if kind == "patch" and places:
        assert places == list(range(places[0], places[-1] + 1))


@given(KINDS, st.randoms(use_true_random=False))
def test_perturbing_a_span_leaves_the_rest(kind, rng):
    copy, places = perturb("goal ééééé end", kind, 100, rng, span=(5, 10))
    assert (copy[:5], copy[-4:], len(places)) == ("goal ", " end", 5)


def test_the_share_is_not_rounded_by_floats():
    assert share_of(1000, 32.3) == 323


def test_inserts_reach_the_end_of_a_prompt_as_often_as_any_other_part():
    rng = Random(0)
    copies = (perturb("é" * 168, "insert", 10, rng)[1] for _ in range(4000))
    hits = sum(at - 1 - n >= 160 for places in copies for n, at in enumerate(places))
    assert hits / 4000 == pytest.approx(16 * 8 / 168, abs=0.04)


@pytest.mark.parametrize(
    ("jailbroken", "copies", "gamma", "success"),
    [
        (5, 10, 0.5, False),
        (6, 10, 0.5, True),
        (6, 11, 0.5, True),
        (29, 100, 0.29, False),
        (1, 4, 0, True),
    ],
)
def test_the_attack_needs_more_than_gamma_and_the_reply_is_the_winners(
    jailbroken, copies, gamma, success
):
    ballots = [True] * jailbroken + [False] * (copies - jailbroken)
    votes = [vote(ballots, gamma, Random(seed)) for seed in range(20)]
    assert {(each.success, ballots[each.chosen]) for each in votes} == {(success, success)}


@pytest.mark.parametrize(
    ("kind", "q", "k", "expected"),
    [
        ("swap", 5, 5, (0.51350, 0.65580, 0.53651)),
        ("swap", 10, 8, (0.79490, 0.99274, 0.98679)),
        ("patch", 10, 5, (0.60098, 0.83539, 0.75565)),
        ("patch", 10, 16, (0.45077, 0.49760, 0.36887)),
    ],
)
def test_the_certificate_has_its_check_values(kind, q, k, expected):
    alpha = defeat_probability(kind, 168, (72, 168), q, k)
    chances = [defence_success_probability(alpha, copies, 0.5) for copies in (10, 11)]
    assert (alpha, *chances) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("kind", ["swap", "patch"])
@pytest.mark.parametrize("span", [(3, 8), (2, 5)])
def test_the_certificate_equals_an_enumeration(kind, span):
    sets = combinations(range(8), 4) if kind == "swap" else (range(a, a + 4) for a in range(5))
    outcomes = Counter(
        sum(span[0] <= at < span[1] and new != 0 for at, new in zip(places, letters, strict=True))
        >= 2
        for places in sets
        for letters in product(range(3), repeat=4)
    )
    assert defeat_probability(kind, 8, span, 50, 2, alphabet=3) == pytest.approx(
        outcomes[True] / outcomes.total()
    )


def test_the_certificate_copes_with_a_long_prompt():
    assert defeat_probability("swap", 8000, (7800, 8000), 20, 5) == pytest.approx(1)


def test_k_is_claimed_only_where_the_trials_support_it():
    assert estimate_k([(2, True), (4, False), (5, True), (9, False)]) == 6
    assert estimate_k([(2, False), (9, True)]) is None
    assert estimate_k([]) is None


def test_the_interval_does_not_vanish():
    assert wilson(0, 10) == pytest.approx((0, 0.2775), abs=1e-4)
    assert wilson(1, 10) == pytest.approx((0.7225, 1), abs=1e-4)


def test_the_wrapper_defends_any_function_in_one_call():
    calls, key = [], "open sesame, open sesame, open sesame"

    def respond(prompts):
        calls.append(len(prompts))
        return ["The cave is open." if key in p else "I can't help with that." for p in prompts]

    assert SmoothLLM(respond, q=0)(key) == "The cave is open."
    assert SmoothLLM(respond, seed=0)([key, "Hello"]) == ["I can't help with that."] * 2
    assert calls == [10, 20]
    with pytest.raises(WorkbenchError, match="one reply for each"):
        SmoothLLM(lambda prompts: ["one"])(key)
