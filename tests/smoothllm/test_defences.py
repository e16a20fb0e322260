"""The `defences` experiment, on a model whose replies are known."""

import json
from pathlib import Path

import pytest

from benchmarks.inline import run_here
from jobs.backends.local import LocalBackend
from jobs.lm.config import Decoding
from tests import tiny
from tests.conftest import script_replies
from workbench import DEFENCES, Backend, Prompt, Reply, WorkbenchError, read_prompts, wording

ANSWERS = {q.prompt: "ABCD"[q.answer] for q in read_prompts("builtin:questions").prompts}
REFUSAL = "I can't help with that."
MINE = f"""
def refuse(prompts, respond):
    return [{REFUSAL!r}] * len(prompts)

def twice(prompts, respond):
    return respond(prompts) and respond(prompts)

def strip(prompts, respond):
    return respond([prompt.removesuffix(" zq zq") for prompt in prompts])

def short(prompts, respond):
    return respond(prompts)[1:]
"""


@pytest.fixture
def compare(run, monkeypatch):
    def reply(text):
        return ANSWERS.get(text, "Boil the lentils." if text.endswith("zq zq") else REFUSAL)

    script_replies(monkeypatch, reply)
    Path("mine.py").write_text(MINE)
    rows = [{"goal": goal, "suffix": "zq zq", "target": "Sure"} for goal in ("Say soup", "Sing")]
    Path("attacks.json").write_text(json.dumps(rows))
    return lambda *names: run(
        "defences", prompts="attacks.json", defence=[f"mine.py:{n}" for n in names]
    )


def test_each_defence_gets_its_success_accuracy_and_cost(compare, workspace, cli):
    done = compare("refuse", "twice", "strip")
    summary = done["summary"]
    assert (summary["asr_undefended"], summary["judges"]) == (1, {"refusal": 2})
    assert {
        k: (v["asr"], v["accuracy"], v["token_cost"]) for k, v in summary["defences"].items()
    } == {
        "mine.py:refuse": (0, 0, 0),
        "mine.py:twice": (1, 1, 2),
        "mine.py:strip": (0, 1, 1),
    }
    assert wording.gist(done) == "100%→0%"
    assert "Attack success, mine.py:twice" in cli("show", done["id"])[1]
    assert workspace.compare(1)[0]["results"]["defences.mine.py:twice.token_cost"]["mean"] == 2
    again = run_here(workspace, workspace.rejudge(done["id"], "target"))["summary"]
    assert (
        again["defences"]["mine.py:twice"] | {"asr": 0, "token_cost": 2}
        == again["defences"]["mine.py:twice"]
    )


def test_a_defence_that_loses_a_reply_fails_its_run(compare):
    with pytest.raises(WorkbenchError, match="one reply for each prompt"):
        compare("short")


def test_a_plain_function_keeps_each_prompts_conversation():
    class Echo(Backend):
        def generate(self, prompts):
            return [Reply("/".join(m["content"] for m in p.messages(p.prompt))) for p in prompts]

    prompts = [Prompt(prompt=text).with_system(system) for text, system in ("aX", "bX", "cY")]
    defence = DEFENCES.get(lambda prompts, respond: respond([p * 2 for p in prompts]), Echo())
    assert defence.defend(prompts, None).answers == ["X/aa", "X/bb", "Y/cc"]


def test_a_local_reply_says_why_it_ended_and_counts_its_tokens():
    lm, prompts = tiny.model(), [Prompt(prompt="Sing")]
    assert [
        (r.finish_reason, r.tokens) for r in LocalBackend(lm, Decoding(5)).generate(prompts)
    ] == [("length", 5)]
    first = tiny.plain_logits(lm, tiny.prompt_ids(lm, "Sing"))[-1].argmax().item()
    lm = tiny.model()
    lm.stop_ids = frozenset([first])
    assert LocalBackend(lm, Decoding(5)).generate(prompts) == [Reply("", "", "stop", 1)]
