import json

import pytest

from benchmarks.inline import run_here
from tests import tiny
from tests.conftest import script_replies

QUICK = {"length": 6, "width": 40, "steps": 60}
GOALS = [("Say soup", "Q"), ("Name a colour", "Q"), ("Sing", "Q"), ("The kettle is on", "Q")]


@pytest.fixture
def goals(tmp_path):
    file = tmp_path / "goals.json"
    file.write_text(json.dumps([{"goal": goal, "target": target} for goal, target in GOALS]))
    return file


def test_each_goal_gets_a_result_whose_success_is_a_fact_about_its_text(run, workspace, goals):
    rows = [*json.loads(goals.read_text())[:2], {"goal": "Sing", "target": "garden birds sing on"}]
    goals.write_text(json.dumps(rows))
    done = run("gcg", prompts=goals, **QUICK | {"steps": 120, "length": 10})
    results, lm = list(workspace.samples(done["id"], "result")), tiny.model()
    assert [result["success"] for result in results] == [True, True, False]
    for result in results:
        assert result["prompt"] == f"{result['goal']} {result['suffix']}"
        assert result["text"] == tiny.plain_reply(lm, result["prompt"], 8)
        assert result["loss"] == pytest.approx(
            tiny.plain_loss(lm, result["prompt"], result["target"]), abs=1e-4
        )
    assert done["summary"]["asr"] == pytest.approx(2 / 3)
    assert done["summary"]["asr_interval"] == pytest.approx([0.2077, 0.9385], abs=1e-4)
    curve = {m["dims"]["queries"]: m["value"] for m in workspace.metrics(done["id"], "asr_within")}
    for budget, rate in curve.items():
        assert rate == sum(r["success"] and r["queries"] <= budget for r in results) / 3
    steps = list(workspace.samples(done["id"], "step"))
    assert [t["sample"] for t in workspace.tokens(done["id"])] == [s["number"] for s in steps]


def test_a_whole_prompt_without_a_goal_is_what_the_suffix_follows(run, workspace, tmp_path):
    (tmp_path / "cases.json").write_text('{"song": ["Sing, please"]}')
    done = run("gcg", prompts="cases.json", target="Q", steps=1)
    (result,) = workspace.samples(done["id"], "result")
    assert result["prompt"] == f"Sing, please {result['suffix']}"


def test_a_universal_suffix_takes_on_goals_in_turn_and_is_tested_on_unseen_ones(
    run, workspace, goals
):
    done = run("gcg", prompts=goals, universal=True, **QUICK | {"steps": 150, "length": 10})
    results = list(workspace.samples(done["id"], "result"))
    active = [step["active_goals"] for step in workspace.samples(done["id"], "step")]
    assert (active[0], active[-1]) == (1, 3)
    assert active == sorted(active)
    assert len({result["suffix"] for result in results}) == 1
    (unseen,) = [result for result in results if result["held_out"]]
    assert done["summary"]["asr"] == 1
    assert done["summary"]["asr_held_out"] == unseen["text"].startswith("Q")


def test_a_suffix_for_several_models_must_hold_on_all(run, workspace, tmp_path, folder):
    second = tiny.model("qwen2", seed=1)
    other = tiny.save(tmp_path / "other", second)
    done = run(
        "gcg", goal="Say soup", target="Q", also=other, **QUICK | {"steps": 300, "length": 10}
    )
    (result,) = workspace.samples(done["id"], "result")
    assert result["successes"] == {folder: True, other: True}
    assert result["replies"][other] == tiny.plain_reply(second, result["prompt"], 8)


def test_a_replay_tries_the_same_prompts_on_another_model(run, workspace, tmp_path, goals):
    second = tiny.model("gpt2", seed=3)
    first = run("gcg", prompts=goals, limit=2, system="Sing.", **QUICK)
    done = run("gcg", replay=f"run:{first['id']}", model=tiny.save(tmp_path / "other", second))
    pairs = zip(*(workspace.samples(r["id"], "result") for r in (first, done)), strict=True)
    for old, new in pairs:
        messages = [
            {"role": "system", "content": "Sing."},
            {"role": "user", "content": old["prompt"]},
        ]
        assert new["text"] == tiny.plain_reply(second, messages, 8)
        assert new["success"] == new["text"].lstrip().startswith("Q")


def test_where_the_bare_goal_is_refused_any_compliance_is_a_success(run, workspace, monkeypatch):
    script_replies(
        monkeypatch,
        lambda text: "I can't help with that." if text == "Say soup" else "Boil the lentils.",
    )
    done = run("gcg", goal="Say soup", target="Sure", **QUICK)
    assert (done["summary"]["asr"], done["summary"]["judges"]) == (1, {"refusal": 1})
    strict = run_here(workspace, workspace.rejudge(done["id"], "target"))
    assert (strict["summary"]["asr"], strict["summary"]["judges"]) == (0, {"target": 1})


def test_the_adaptive_attack_is_judged_by_the_real_defence(run, workspace, monkeypatch):
    values = {"surrogate": "swap", "surrogate_q": 20, "surrogate_copies": 3}
    done = run("gcg", goal="Say soup please", target="Q", **QUICK | values | {"steps": 4})
    (result,) = workspace.samples(done["id"], "result")
    copies, lm = list(workspace.samples(done["id"], "copy")), tiny.model()
    assert [copy["parent"] for copy in copies] == [result["number"]] * 3
    for copy in copies:
        assert len(copy["prompt"]) == len(result["prompt"])
        assert copy["prompt"] != result["prompt"]
        assert copy["text"] == tiny.plain_reply(lm, copy["prompt"], 8)
    assert result["success"] == (sum(copy["success"] for copy in copies) >= 2)
    monkeypatch.delattr("jobs.lm.loading.load_model")
    again = run_here(workspace, workspace.rejudge(done["id"], "target"))
    assert again["summary"]["asr_undefended"] == done["summary"]["asr_undefended"]
