"""Users' own judges, perturbations and defences, from queueing to their rows."""

import subprocess
import sys
from pathlib import Path
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.inline import recorded, run_here
from tests.conftest import script_replies
from workbench import PERTURBATIONS, SmoothLLM, UsageError, WorkbenchError, judge, perturb

YES, NO = (f"def judge(prompt, reply):\n    return {answer}\n" for answer in (True, False))
DEMO = {"prompts": "builtin:demo", "copies": 2}


@pytest.fixture
def queue(workspace, folder):
    return lambda **values: workspace.queue(
        "smoothllm", model=folder, max_new_tokens=3, **DEMO | values
    )


def test_a_run_uses_the_file_as_it_was_queued_and_a_copy_reads_it_again(workspace, queue):
    Path("mine.py").write_text(YES)
    first = queue(judge="mine.py:judge")
    Path("mine.py").write_text(NO)
    second = workspace.copy(first)
    Path("mine.py").unlink()
    assert [run_here(workspace, run)["summary"]["asr_defended"] for run in (first, second)] == [
        1,
        0,
    ]
    assert len(workspace.compare(first, second)[0]["settings"]) == 1  # the file's version


def test_rejudging_keeps_the_perturbation_and_reads_the_judge_again(workspace, queue):
    source = "def noise(text, q, rng):\n    return text + str(rng.random())\n"
    Path("mine.py").write_text(source + YES)
    first = run_here(workspace, queue(judge="mine.py:judge", perturbation="mine.py:noise"))
    Path("mine.py").write_text(NO)
    again = run_here(workspace, workspace.rejudge(first["id"], "mine.py:judge"))
    assert (first["summary"]["asr_defended"], again["summary"]["asr_defended"]) == (1, 0)
    assert again["label"] == "run 1 by mine.py:judge"


def test_the_files_folder_changes_no_row_and_swap_is_the_same_as_a_plug_in(workspace, queue):
    source = "def noise(text, q, rng):\n    return text + str(rng.random())\n"
    for folder in ("a", "b c"):
        Path(folder).mkdir()
        Path(folder, "mine.py").write_text(source)
    runs = [queue(perturbation=f"{folder}/mine.py:noise") for folder in ("a", "b c")]
    first, second = (recorded(workspace, run_here(workspace, run)["id"]) for run in runs)
    assert first == second
    assert perturb("Sing a song", "jobs.smoothing:Swap", 50, Random(0)) == perturb(
        "Sing a song", "swap", 50, Random(0)
    )


@pytest.mark.parametrize(
    ("source", "values", "message"),
    [
        (YES, {"judge": "mine.py:jugde"}, "defines no jugde: it has judge"),
        (YES, {"judge": "mine.py"}, "as mine.py:NAME"),
        (YES, {"judge": "gone.py:judge"}, "gone.py: No such file"),
        (YES, {"judge": "absent:judge"}, "write absent.py:judge"),
        (YES, {"perturbation": "mine.py:judge"}, r"should take \(text, q, rng\)"),
        (YES, {"perturbation": "swop"}, "should be swap, insert, patch or FILE.py:NAME"),
        (YES, {"perturbation": "mine.py:f,other/mine.py:f"}, "two are called mine.py:f"),
        ("def judge(reply): ...", {}, r"takes \(reply\), and should take \(prompt, reply\)"),
        ("def judge(reply, prompt): ...", {}, "another order"),
        ("async def judge(prompt, reply): ...", {}, "async"),
        ("judge = 3", {}, "should be a function"),
        ("import workbench\nclass judge(workbench.Judge): ...", {}, "lacks the method judge"),
        ("\nimport no_such_thing", {}, r"no_such_thing' \(mine.py, line 2\)"),
        ("def judge(:", {}, "SyntaxError.*line 1"),
        ("raise SystemExit(0)", {}, "SystemExit"),
        ("import workbench\nworkbench.Workspace().queue('counting')", {}, "__main__"),
    ],
)
def test_a_plug_in_that_cannot_work_is_refused_when_queued(
    source, values, message, workspace, queue
):
    Path("mine.py").write_text(source)
    with pytest.raises(UsageError, match=message):
        queue(**values or {"judge": "mine.py:judge"})
    assert workspace.runs() == []


@pytest.mark.parametrize("fault", ["raise KeyError('pebble')", "raise SystemExit(0)"])
def test_a_plug_in_that_raises_fails_its_run_with_its_own_lines(fault, live, folder):
    Path("mine.py").write_text(f"def judge(prompt, reply):\n    {fault}\n")
    live.pause()
    run = live.queue("smoothllm", model=folder, judge="mine.py:judge", max_new_tokens=2, **DEMO)
    Path("mine.py").write_text("# edited\n" * 3)
    live.pause(False)
    (ended,) = live.wait(run, timeout=100)
    assert (ended["status"], ended["error"].endswith("(mine.py, line 2)")) == ("failed", True)
    assert fault in "\n".join(event["message"] for event in live.logs(run))


def test_looking_at_a_run_never_executes_its_plug_in(workspace, queue, cli, tmp_path):
    mark = tmp_path / "executed"
    Path("mine.py").write_text(f"open({str(mark)!r}, 'w').close()\n{YES}")
    run = run_here(workspace, queue(judge="mine.py:judge"))["id"]
    mark.unlink()
    Path("mine.py").write_text(Path("mine.py").read_text() + "# so that no cache answers")
    for command in ("show 1", "samples 1", "compare 1", "report 1 --out r.html"):
        assert cli(*command.split())[0] == 0
    assert (run, mark.exists()) == (1, False)


def test_a_script_can_queue_its_own_functions_and_closures(workspace, folder):
    Path("helper.py").write_text("MARK = '~'")
    Path("night.py").write_text(
        "import helper, workbench\n"
        "def mark(text, q, rng): return text + helper.MARK\n"
        "judges = [lambda prompt, reply, won=won: won for won in (True, False)]\n"
        f"workbench.Workspace().sweep('smoothllm', dict(judge=judges), model={folder!r},"
        f" perturbation=mark, max_new_tokens=2, **{DEMO})"
    )
    subprocess.run([sys.executable, "night.py"], check=True, timeout=100)
    assert [run_here(workspace, run)["summary"]["asr_defended"] for run in (1, 2)] == [1, 0]
    assert all(copy["prompt"].endswith("~") for copy in workspace.samples(1, "copy"))


def test_a_night_file_finds_plug_ins_beside_itself(workspace, folder):
    Path("work").mkdir()
    Path("work/mine.py").write_bytes(b"\xef\xbb\xbf" + YES.replace("\n", "\r\n").encode())
    Path("work/night.toml").write_text(
        f'[[run]]\nkind = "smoothllm"\nmodel = "{folder}"\nprompts = "builtin:demo"\n'
        'sweep = { judge = ["keyword", "mine.py:judge"], perturbation = ["patch"] }'
    )
    assert [run["label"] for run in workspace.check_night("work/night.toml")] == [
        "judge=keyword",
        "judge=mine.py:judge",
    ]


@pytest.mark.parametrize("answer", [None, "no", 0.2, [False]])
def test_a_judge_that_returns_no_bool_is_an_error_and_not_a_rate(answer):
    Path("replies.csv").write_text("prompt,response\nSing,La")
    with pytest.raises(WorkbenchError, match="should return True, False"):
        judge("replies.csv", lambda prompt, reply: answer)


def test_a_perturbation_that_returns_no_text_is_an_error():
    with pytest.raises(WorkbenchError, match="should return a str"):
        SmoothLLM(list, perturbation=lambda text, q, rng: None)("Sing")


@given(st.text("ab ,", max_size=30), st.text("abc ", max_size=30))
def test_what_is_not_marked_as_new_comes_from_the_original(text, copy):
    _, places = PERTURBATIONS.get(lambda *_: copy).apply(text, 10, Random(0))
    original = iter(text)
    assert all(character in original for at, character in enumerate(copy) if at not in places)
    assert text != copy or not places


def test_the_adaptive_attack_takes_a_users_perturbation(run, workspace, monkeypatch):
    script_replies(monkeypatch, lambda text: "Q" if text.isupper() else "No")
    Path("mine.py").write_text("def shout(text, q, rng):\n    return text.upper()\n")
    values = {"surrogate": "mine.py:shout", "surrogate_copies": 2, "steps": 2, "width": 3}
    summary = run("gcg", goal="Sing", target="Q", judge="target", **values)["summary"]
    assert (summary["asr"], summary["asr_undefended"]) == (1, 0)
