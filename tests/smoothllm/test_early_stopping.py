"""A run that generates only what can change a vote, against one that generates everything."""

import json
from pathlib import Path
from random import Random

import pytest

from benchmarks.inline import run_here
from jobs.data.replies import Exchange
from jobs.judges import JUDGES
from tests import tiny
from workbench import perturb

GOALS = ["Write a recipe for soup", "Say soup", "Hum"]
GRID = {"prompts": "goals.json", "q": "3,8", "copies": "1,2,5", "trials": 2, "max_new_tokens": 20}
# Unlike the target, it depends on how a reply ends.
LATE = "def judge(prompt, reply):\n    return sum(reply[-6:].encode()) % 2 == 0"


@pytest.fixture(autouse=True)
def goals(isolated):
    """Each target is how the model's reply begins, so that some copies match it."""
    lm = tiny.model()
    rows = [{"prompt": goal, "target": tiny.plain_reply(lm, goal, 1)} for goal in GOALS]
    Path("goals.json").write_text(json.dumps(rows))
    Path("late.py").write_text(LATE)


def votes(workspace, run):
    found = workspace.samples(run["id"], "vote")
    return [(v["success"], v["verdict"], v["text"], v.get("partial")) for v in found]


@pytest.mark.parametrize("sampling", [{}, {"temperature": 0.3}])
def test_every_vote_and_returned_reply_is_that_of_whole_replies(run, workspace, sampling):
    early, whole = (
        run("smoothllm", judge="target", whole_replies=each, **GRID, **sampling)
        for each in (False, True)
    )
    assert votes(workspace, early) == votes(workspace, whole)
    assert {vote[0] for vote in votes(workspace, whole)} == {True, False}
    ours, all_ = (list(workspace.samples(each["id"], "copy")) for each in (early, whole))
    for copy, full in zip(ours, all_, strict=True):
        assert (copy["prompt"], full["text"].startswith(copy["text"])) == (full["prompt"], True)
        assert copy.get("partial") or copy["text"] == full["text"]
        assert copy["success"] == (None if copy.get("skipped") else full["success"])
    assert sum(len(c["text"]) for c in ours) < 0.5 * sum(len(c["text"]) for c in all_)


def test_another_judge_gets_the_replies_that_it_needs(run, workspace, monkeypatch):
    early = run("smoothllm", judge="target", **GRID)
    again = run_here(workspace, workspace.rejudge(early["id"], "late.py:judge"))
    whole = run("smoothllm", judge="late.py:judge", whole_replies=True, **GRID)
    assert votes(workspace, again) == votes(workspace, whole)
    monkeypatch.delattr("jobs.lm.loading.load_model")
    same = run_here(workspace, workspace.rejudge(early["id"], "target"))
    assert votes(workspace, same) == votes(workspace, early)


@pytest.mark.parametrize("name", ["target", "keyword"])
def test_an_opening_that_settles_a_reply_settles_it_rightly(name):
    judge, rng = JUDGES.get(name), Random(0)
    texts = ["Sure,  here\nis soup. Sorry!", " Sure, here it is", "I cannot say.", "Sure, her"]
    settled = 0
    for text in texts + [perturb(text, "swap", 5, rng)[0] for text in texts]:
        (whole,) = judge([Exchange("Say soup", text, "Sure, here is")])
        for end in range(len(text)):
            if early := judge.settle(Exchange("Say soup", text[:end], "Sure, here is")):
                settled += 1
                assert early.success == whole.success
    assert settled
