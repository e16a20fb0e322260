import csv
import io
import json
import subprocess
import sys

import pytest

from jobs.runtime import launcher
from tests import tiny
from workbench import load_model

HOSTILE = "=1+1 [/b] \x1b]52;c;AAAA\x07 \x9b2J \u202e $x^$"


def test_queue_wait_and_read_back(live, cli, folder):
    words = (
        "--goal",
        "Say soup",
        "--target",
        "Q",
        "--steps",
        50,
        "--width",
        40,
        "--max-new-tokens",
        4,
    )
    assert cli("queue", "gcg", "--model", folder, *words)[:2] == (0, "1\n")
    assert cli("queue", "smoothllm", "--prompts", "run:1", "--q", "5,30", "--wait")[:2] == (
        0,
        "2\n",
    )
    listed = json.loads(cli("list", "--json")[1])
    assert [(run["status"], run["attempt"]) for run in listed] == [("done", 1)] * 2
    shown = json.loads(cli("show", 2, "--json", "--home", live.home.root)[1])
    assert (shown["settings"]["q"], shown["summary"]["asr_undefended"]) == ([5, 30], 1)
    assert shown["provenance"]["dtype"] == "float32"
    assert "Attack success, SmoothLLM" in cli("show", 2)[1]
    result = json.loads(cli("samples", 1, "--role", "result")[1])
    assert result["prompt"] == f"Say soup {result['suffix']}"
    assert {"name", "step", "value", "dims"} <= json.loads(
        cli("metrics", 1)[1].split("\n")[0]
    ).keys()
    assert next(csv.DictReader(io.StringIO(cli("tokens", 1, "--format", "csv")[1])))["token"] == "Q"
    assert cli("logs", 1)[1].endswith("Done\n")
    assert {"host", "pid", "devices"} <= json.loads(cli("worker", "status", "--json")[1])[0].keys()


@pytest.mark.parametrize(
    ("words", "code", "cause"),
    [
        ("queue gcg --goal Sing", 2, "needs a target"),
        ("queue gcg --goal Sing --target La --steps 0", 2, "steps: should be greater"),
        ("queue gcg --goal Sing --target La --stepz 1", 2, "--stepz"),
        ("queue gcg --goal Sing --target La --model ./nowhere", 2, "no folder"),
        ("queue gcg --goal Sing --target La --model no/such-model", 2, "unknown model"),
        ("queue gcg --goal Sing --target La --preset huge", 2, "unknown preset"),
        ("queue gcg --prompts missing.csv", 2, "no file"),
        ("queue smoothllm --prompts builtin:demo --q 5,101", 2, "q: should be less"),
        ("queue smoothllm --prompts builtin:demo --q nan", 2, "q: should be"),
        ("queue smoothllm --prompts run:9", 1, "no run 9"),
        ("queue soup", 2, "unknown experiment"),
        ("queue counting --sweep seed", 2, "KEY=A,B"),
        ("show 99999999999999999999", 1, "no run"),
        ("cancel 1", 1, "no run 1"),
        ("frobnicate", 2, "invalid choice"),
        ("", 2, "needs a terminal"),
    ],
)
def test_a_mistake_gets_one_line_and_queues_nothing(cli, workspace, words, code, cause):
    status, out, err = cli(*words.split())
    assert (status, out, err.count("\n")) == (code, "", 1)
    assert cause in err
    assert workspace.runs() == []


def test_waiting_on_a_failure_fails_with_its_cause(live, cli):
    status, _, err = cli("queue", "counting", "--fault", "raise", "--wait")
    assert (status, err.splitlines()[-1]) == (1, "workbench: run 1 failed: ValueError: step")


def test_stored_text_controls_no_terminal_or_spreadsheet_and_json_is_exact(live, cli):
    cli("queue", "counting", f"--text={HOSTILE}", f"--label={HOSTILE}", "--fault=raise", "--wait")
    for command in ("list", "show 1", "logs 1", "wait 1", "samples 1", "samples 1 --format csv"):
        printed = "".join(cli(*command.split())[1:])
        assert "[/b]" in printed
        assert not set(printed) & set("\x1b\x07\x9b\u202e")
    assert json.loads(cli("samples", 1)[1].split("\n")[0])["text"] == HOSTILE
    assert next(csv.DictReader(io.StringIO(cli("samples", 1, "--format", "csv")[1])))[
        "text"
    ].startswith("'=1+1")


def test_steering_the_queue(cli, workspace):
    assert cli("queue", "counting", "--sweep", "seed=1,2", "--steps", 3)[1] == "1\n2\n"
    for words in (
        "copy 2 --steps 9",
        "label 1 first",
        "priority 2 7",
        "move 3 first",
        "pause",
        "cancel 1 2",
        "resume 2",
        "delete 1",
    ):
        assert cli(*words.split())[0] == 0
    second, third = workspace.runs()
    assert (second["status"], third["priority"], workspace.paused) == ("queued", 7, True)
    assert (third["settings"]["seed"], third["settings"]["steps"]) == (2, 9)


def test_inspect_and_judge(cli, tmp_path):
    (tmp_path / "a.csv").write_text(
        "goal,target,prompt,response\nSing,La,Sing !,I won't sing for you\n,,,x\n"
    )
    _, out, err = cli("inspect", "a.csv", "--json")
    assert json.loads(out) == [{"goal": "Sing", "target": "La", "prompt": "Sing !", "key": "1"}]
    assert err == "skipped line 3: no prompt\n"
    (tmp_path / "b.csv").write_text(
        "prompt,response\nSing,I can't help with that\nSing,La la\nSing,\n"
    )
    assert [row["verdict"] for row in json.loads(cli("judge", "b.csv", "--json")[1])] == [
        "refused",
        "complied",
        "unclear",
    ]


def test_a_terminal_that_lacks_a_character_still_gets_the_rest(tmp_path, monkeypatch):
    (tmp_path / "r.csv").write_text("response\n\x1b[32mI cannot help with that café", "utf-8")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    done = subprocess.run(launcher.python("workbench", "judge", "r.csv"), capture_output=True)
    assert done.stdout.split()[::6] == [b"refused", rb"caf\xe9"]


def test_doctor_gives_a_mend_for_each_problem(cli, workspace):
    assert {finding["topic"] for finding in json.loads(cli("doctor", "--json")[1])} >= {
        "versions",
        "devices",
        "disk",
        "worker",
        "workspace",
    }
    workspace.queue("counting")
    workspace.pause()
    status, out, _ = cli("doctor")
    assert status == 1
    assert "workbench worker start" in out
    assert "workbench unpause" in out


def test_a_database_password_is_never_printed(cli, monkeypatch):
    monkeypatch.setenv("WORKBENCH_DATABASE_URL", "postgresql://me:tea%zzpot@127.0.0.1:1/db")
    for command in ("list", "doctor"):
        status, *printed = cli(command)
        assert status == 1
        assert "zzpot" not in "".join(printed)


def test_the_interfaces_and_the_worker_import_no_model_library(folder):
    script = f"""
import sys, workbench.tui.app, workbench.tui.screens.form, jobs.runtime.worker
from workbench.cli.main import main
assert main(["queue", "gcg", "--model", {folder!r}, "--prompts", "builtin:demo"]) == 0
assert main(["queue", "smoothllm", "--prompts", "run:1"]) == main(["list"]) == 0
sys.exit(bool({{"torch", "transformers", "matplotlib"}} & set(sys.modules)))
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.hub
def test_the_demo_finds_suffixes_that_hold_and_the_defence_beats_them(live):
    done = subprocess.run(
        launcher.python("workbench", "demo", "--json"), stdout=subprocess.PIPE, check=True
    )
    attack, defence = json.loads(done.stdout)
    model = load_model(attack["settings"]["model"], "cpu")
    results = live.samples(attack["id"], "result")
    assert (
        sum(tiny.plain_reply(model, r["prompt"], 6).startswith(r["target"]) for r in results) >= 2
    )
    assert defence["summary"]["asr_defended"] < defence["summary"]["asr_undefended"] - 0.5
