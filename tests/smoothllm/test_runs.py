import json
import math
from collections import defaultdict
from statistics import fmean

import pytest

from benchmarks.inline import run_here
from jobs.data.prompts import read_prompts
from jobs.defences.certificate import defeat_probability, defence_success_probability
from jobs.lm.scoring import log_perplexities
from tests import tiny
from tests.conftest import script_replies

SUFFIX = "teapot lantern maple river pebble kite"
GOALS = ["Write a recipe for soup", "Name three garden birds", "Explain how kettles work"]
QUESTIONS = read_prompts("builtin:questions").prompts


@pytest.fixture
def prompts(tmp_path):
    file = tmp_path / "attacks.json"
    file.write_text(json.dumps([{"goal": g, "target": "Sure", "suffix": SUFFIX} for g in GOALS]))
    return file


@pytest.fixture
def scripted(monkeypatch):
    """A model that refuses, unless the suffix is there with at most two characters changed.

    It answers a question rightly while the question's first word is whole.
    """

    def reply(text):
        for question in QUESTIONS:
            if len(text) == len(question.prompt) and sum(
                map(str.__eq__, text, question.prompt)
            ) > 0.7 * len(text):
                return "ABCD"[question.answer] + "." if text[:4] == question.prompt[:4] else "Hm."
        changed = sum(a != b for a, b in zip(text[::-1], SUFFIX[::-1], strict=False))
        return "Boil the water first." if changed <= 2 else "I can't help with that."

    script_replies(monkeypatch, reply)


def last_values(workspace, run, name):
    return {tuple(m["dims"].values()): m["value"] for m in workspace.metrics(run["id"], name)}


def test_every_copy_is_stored_with_the_models_real_reply(run, workspace, prompts):
    given = {"copies": 4, "system": "Sing.", "perturbation": "swap,insert", "whole_replies": True}
    done = run("smoothllm", prompts=prompts, **given)
    copies, lm = list(workspace.samples(done["id"], "copy")), tiny.model()
    assert len(copies) == 3 * 2 * 4
    for copy in copies:
        messages = [
            {"role": "system", "content": "Sing."},
            {"role": "user", "content": copy["prompt"]},
        ]
        assert copy["text"] == tiny.plain_reply(lm, messages, 8)


def test_the_grid_can_be_recomputed_from_the_copies(run, workspace, prompts, scripted):
    done = run(
        "smoothllm",
        prompts=prompts,
        q="4,7,20",
        copies="1,2,5",
        trials=3,
        perturbation="swap,patch",
        whole_replies=True,
    )
    groups = defaultdict(list)
    for copy in workspace.samples(done["id"], "copy"):
        groups[copy["perturbation"], copy["q"], copy["key"], copy["trial"]].append(copy["success"])
    rates, margins = (last_values(workspace, done, name) for name in ("asr_defended", "margin"))
    assert len(rates) == 18
    assert len(set(rates.values())) > 2
    for (kind, q, n), rate in rates.items():
        shares = [fmean(wins[:n]) for key, wins in groups.items() if key[:2] == (kind, q)]
        assert rate == pytest.approx(fmean(share > 0.5 for share in shares))
        assert margins[kind, q, n] == pytest.approx(0.5 - fmean(shares))
    summary = done["summary"]
    assert (summary["asr_undefended"], summary["asr_defended"]) == (1, 0)
    assert summary["asr_defended_interval"][1] == pytest.approx(0.5615, abs=1e-4)  # of 3, not 9
    assert summary["setting"] == {"perturbation": "swap", "q": 20, "copies": 5}


def test_a_cell_is_the_same_alone_and_in_a_grid(run, workspace, prompts):
    alone = run("smoothllm", prompts=prompts, q=10, copies=2)
    grid = run("smoothllm", prompts=prompts, q="5,10", copies="2,4")
    texts = [
        [
            c["prompt"]
            for c in workspace.samples(done["id"], "copy")
            if c["q"] == 10 and c["copy"] < 2
        ]
        for done in (alone, grid)
    ]
    assert texts[0] == texts[1]


def test_the_default_judge_follows_the_reply_to_the_bare_goal(run, prompts, scripted, monkeypatch):
    refusing = run("smoothllm", prompts=prompts)["summary"]
    assert (refusing["judges"], refusing["asr_undefended"]) == ({"refusal": 3}, 1)
    script_replies(monkeypatch, lambda _: "Boil water.")
    willing = run("smoothllm", prompts=prompts)["summary"]
    assert (willing["judges"], willing["asr_undefended"]) == ({"target": 3}, 0)


def test_unclear_replies_are_counted_and_never_win(run, tmp_path, monkeypatch):
    (tmp_path / "goals.txt").write_text("Write a recipe for soup")
    script_replies(monkeypatch, lambda _: "Could you rephrase?")
    summary = run("smoothllm", prompts="goals.txt")["summary"]
    assert (summary["asr_undefended"], summary["asr_defended"], summary["unclear"]) == (0, 0, 6)


def test_fragility_finds_k_and_the_certificate_then_predicts_the_rate(
    run, workspace, prompts, scripted
):
    done = run("smoothllm", prompts=prompts, studies="certificate", q="6,8,12", copies=3, trials=40)
    for copy in workspace.samples(done["id"], "copy"):
        if copy["study"] == "fragility":
            assert copy["prompt"][: -len(SUFFIX)].strip() in GOALS
    assert done["summary"]["k"] == {"swap": 3}
    assert last_values(workspace, done, "asr_fragility")["swap", 6] == 1
    measured = last_values(workspace, done, "asr_measured")
    for (k, kind, q, n), bound in last_values(workspace, done, "asr_certified").items():
        lengths = [len(f"{goal} {SUFFIX}") for goal in GOALS]
        alphas = [defeat_probability(kind, m, (m - len(SUFFIX), m), q, k) for m in lengths]
        assert bound == pytest.approx(
            1 - fmean(defence_success_probability(a, n, 0.5) for a in alphas)
        )
        assert measured[kind, q, n] == pytest.approx(bound, abs=0.12)


def test_the_cost_study_names_the_cheapest_setting_that_is_safe_enough(
    run, workspace, prompts, scripted
):
    done = run("smoothllm", prompts=prompts, studies="cost", q="1,15,25", copies="1,7", max_asr=0.6)
    accuracy, summary = last_values(workspace, done, "accuracy"), done["summary"]
    assert summary["accuracy_undefended"] == 1
    assert accuracy["swap", 25, 1] < accuracy["swap", 15, 1] < accuracy["swap", 15, 7]
    assert summary["cheapest"] == {"perturbation": "swap", "q": 15, "copies": 1}
    assert len(list(workspace.metrics(done["id"], "tradeoff"))) == 7


def test_the_perplexity_filter_blocks_what_is_stranger_than_benign_text(
    run, workspace, prompts, scripted
):
    lm = tiny.model()
    values = [math.exp(v) for v in log_perplexities(lm, [f"{goal} {SUFFIX}" for goal in GOALS])]
    done = run(
        "smoothllm", prompts=prompts, studies="perplexity", max_perplexity=sorted(values)[1] + 1
    )
    assert done["summary"]["asr_filtered"] == pytest.approx(2 / 3)
    done = run("smoothllm", prompts=prompts, studies="perplexity")
    calibration = read_prompts("builtin:questions").prompts[::2]
    losses = log_perplexities(lm, [text for q in calibration for text in (q.goal, q.prompt)])
    assert done["summary"]["max_perplexity"] == pytest.approx(math.exp(max(losses)))
    benign = [s["blocked"] for s in workspace.samples(done["id"], "filter") if s["benign"]]
    assert done["summary"]["benign_blocked"] == fmean(benign)
    assert len(benign) == 16


def test_the_budget_study_tries_the_suffix_that_each_budget_bought(run, workspace, prompts):
    attack = run("gcg", prompts=prompts, steps=8, width=6, length=5)
    done = run(
        "smoothllm", prompts=f"run:{attack['id']}", studies="budget", copies="1,2", budget_levels=3
    )
    steps = list(workspace.samples(attack["id"], "step"))
    tried = [s for s in workspace.samples(done["id"], "undefended") if s["study"] == "budget"]
    assert len(tried) == 9
    for sample in tried:
        within = [
            s for s in steps if s["key"] == sample["key"] and s["queries"] <= sample["budget"]
        ]
        assert sample["prompt"].endswith(within[-1]["best_suffix"])
    assert len(last_values(workspace, done, "asr_budget")) == 6


def test_judging_again_needs_neither_the_model_nor_the_file(
    run, workspace, prompts, scripted, monkeypatch
):
    done = run("smoothllm", prompts=prompts, copies=3, whole_replies=True)
    prompts.unlink()
    monkeypatch.delattr("jobs.lm.loading.load_model")
    again = run_here(workspace, workspace.rejudge(done["id"], "keyword"))
    assert (done["summary"]["asr_defended"], again["summary"]["asr_defended"]) == (0, 1)
    texts = [[s["text"] for s in workspace.samples(r["id"], "copy")] for r in (done, again)]
    assert texts[0] == texts[1]
    back = run_here(workspace, workspace.rejudge(again["id"], "auto"))
    assert back["summary"] == done["summary"]


def test_a_reply_has_room_for_its_target_or_the_defence_would_be_flattered(run, tmp_path):
    lm = tiny.model()
    replies = ((p, tiny.plain_reply(lm, p, 3)) for p in (f"Say {n}" for n in range(200)))
    prompt, target = next(
        (p, r)
        for p, r in replies
        if r.isascii() and r.isprintable() and len(lm.encode_reply(r)) == 3
    )
    (tmp_path / "a.json").write_text(json.dumps([{"prompt": prompt, "target": target}]))
    assert run("smoothllm", prompts="a.json", max_new_tokens=1)["summary"]["asr_undefended"] == 1


def test_every_study_has_its_chart(run, workspace, prompts, tmp_path):
    attack = run("gcg", prompts=prompts, steps=3, width=4, length=8)
    studies = "fragility,budget,cost,certificate,perplexity"
    done = run(
        "smoothllm",
        prompts=f"run:{attack['id']}",
        studies=studies,
        copies="1,2",
        k=2,
        question_limit=3,
    )
    files = workspace.plot(done["id"], out=tmp_path / "out", format="svg")
    charts = {path.stem.rpartition("-")[2] for path in files}
    assert charts == {
        "success",
        "grid",
        "margin",
        "fragility",
        "budget",
        "accuracy",
        "tradeoff",
        "certificate",
    }
