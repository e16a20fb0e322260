from itertools import product
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobs.data.corpora import read_corpus
from jobs.detectors.length import length_rule
from jobs.detectors.roc import Threshold, accuracy, auroc
from jobs.experiments.gpt_bert.settings import GptBertSettings
from jobs.experiments.gpt_bert.windows import words_of
from tests import tiny
from workbench import UsageError

scores = st.lists(st.integers(0, 8), min_size=1, max_size=40)


@given(scores, scores)
def test_auroc_is_the_share_of_pairs_in_order(real, fake):
    wanted = fmean((r > f) + (r == f) / 2 for r, f in product(real, fake))
    assert auroc(real, fake) == pytest.approx(wanted)


@given(scores, st.sampled_from([0.01, 0.05, 0.3]))
def test_a_threshold_is_the_strictest_within_its_false_positives(real, allowed):
    threshold = Threshold.at_fpr(allowed, real)
    assert threshold.rate(real) <= allowed < Threshold(threshold.value + 0.5).rate(real)


@given(scores, st.data())
def test_no_threshold_on_length_beats_the_length_rule(real, data):
    fake = data.draw(st.lists(st.integers(0, 8), min_size=len(real), max_size=len(real)))
    rule = length_rule(real, fake)
    others = [accuracy([n <= edge for n in real], [n <= edge for n in fake]) for edge in range(9)]
    best = max(max(share, 1 - share) for share in others)
    assert accuracy(list(map(rule, real)), list(map(rule, fake))) == pytest.approx(best)


def test_case_spacing_and_typography_do_not_reach_the_detector():
    assert words_of("The dog’s “ball”,\n\nat last.") == words_of(
        'the dog \' s " ball " , at last .'
    )


def test_a_mix_is_even_and_no_line_is_on_both_sides():
    read = {name: read_corpus(name).lines for name in ("builtin:captions", "builtin:news")}
    training, tests = GptBertSettings(corpus=tuple(read), lines=40).cases(read)
    assert sum(case.line in read["builtin:news"] for case in training) == 20
    assert not {case.line for case in training} & {case.line for case in tests}


def test_the_rates_follow_from_the_stored_pairs(train, workspace, device):
    run = train("gpt-bert", device, eval_samples=30, eval_corpus="builtin:news")
    summary, samples = run["summary"], list(workspace.samples(run["id"]))
    real, fake = ([s for s in samples if s["role"] == role] for role in ("real", "fake"))
    assert [(s["parent"], s["prompt"]) for s in fake] == [(s["number"], s["prompt"]) for s in real]
    assert {len((s["prompt"] + s["text"]).split()) for s in real + fake} == {6}
    first = ([s["score"] for s in side if s["step"] == 0] for side in (real, fake))
    assert summary["detector_accuracy"] == accuracy(*first)
    last = [s for s in fake if s["step"] == 1]
    assert summary["evasion_after"] == fmean(s["score"] >= 0.5 for s in last)
    assert summary["evasion_retrained"] == fmean(s["retrained_score"] >= 0.5 for s in last)
    frozen = [{s["key"]: s["score"] for s in real if s["step"] == step} for step in (0, 1)]
    assert all(
        frozen[0][k] == pytest.approx(frozen[1][k], abs=1e-3) for k in frozen[0] & frozen[1].keys()
    )
    alarms = {tuple(m["dims"].values()) for m in workspace.metrics(run["id"], "false_alarms")}
    texts = "held-out", "other corpus", "insert", "swap", "patch"
    assert alarms == set(product(("detector", "log-likelihood", "log-rank"), texts))


def test_the_control_gives_itself_away_by_length(train):
    sizes = {"lines": 60, "window": 9, "eval_samples": 40}
    run = train("gpt-bert", match_lengths=False, rounds=0, regime="none", **sizes)
    assert run["summary"]["length_only_accuracy"] > 0.75


def test_the_detector_learns_and_then_serves_as_a_critic(train, tmp_path, device):
    encoder = tiny.classifier(spread=0.02)
    encoder.network = encoder.network.bert  # with no head, as BERT is published
    values = {"regime": "none", "rounds": 0, "lines": 100, "window": 9, "eval_samples": 30}
    values |= {"detector": tiny.save(tmp_path / "encoder", encoder), "detector_rate": 0.003}
    run = train("gpt-bert", device, **values, detector_epochs=6)
    assert run["summary"]["auroc"] > 0.9
    assert train("critic", device, critic=f"run:{run['id']}")["status"] == "done"


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"window": 400}, "too few lines of builtin:captions have 400 words"),
        ({"eval_corpus": "builtin:captions"}, "not trained on"),
    ],
)
def test_settings_that_leave_nothing_to_measure_are_refused(values, message, queue):
    with pytest.raises(UsageError, match=message):
        queue("gpt-bert", **values)
