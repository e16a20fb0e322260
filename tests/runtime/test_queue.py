"""The run table: what may be queued, in what order, and how statuses change."""

from contextlib import suppress
from random import Random

import pytest

from benchmarks.inline import run_here
from db import lifecycle, runs
from jobs.experiments import experiment
from jobs.runtime.recorder import Recorder
from workbench import UsageError, WorkbenchError


def order(workspace):
    return [run["id"] for run in runs.queued(workspace.store)]


def test_priorities_and_moves_decide_the_order(either):
    a, b, c, d = (either.queue("counting", priority=p) for p in (0, 0, 5, 0))
    assert order(either) == [c, a, b, d]
    for run, to, expected in [
        (d, "up", [c, a, d, b]),
        (b, "first", [b, c, a, d]),
        (c, "down", [b, a, c, d]),
        (b, "last", [a, c, d, b]),
    ]:
        either.move(run, to)
        assert order(either) == expected
    either.edit(d, priority=1, label="urgent")
    assert (order(either)[0], either.show(d)["label"]) == (d, "urgent")


def test_a_run_is_claimed_once_and_not_while_paused(either):
    run = either.queue("counting")
    either.pause()
    assert lifecycle.claim(either.store, run, "w", "cpu") is None
    either.pause(False)
    assert lifecycle.claim(either.store, run, "w", "cpu")
    assert lifecycle.claim(either.store, run, "w", "cpu") is None


def test_a_cancelled_attempt_can_write_nothing_more(either):
    run = either.queue("counting")
    attempt = lifecycle.claim(either.store, run, "w", "cpu")
    recorder = Recorder(either.home, attempt)
    either.cancel(run)
    recorder.metric("late", 0, 1)
    with pytest.raises(WorkbenchError, match="no longer holds"):
        recorder.flush()
    assert not lifecycle.finish(either.store, attempt)
    assert (either.show(run)["status"], list(either.metrics(run))) == ("cancelled", [])


def test_resuming_a_run_brings_back_those_that_waited_for_it(either):
    first = either.queue("counting")
    second = either.queue("counting", after=first)
    third = either.queue("counting", after=second)
    either.cancel(first)
    assert [run["status"] for run in either.runs()] == ["cancelled", "failed", "failed"]
    with pytest.raises(WorkbenchError, match="resume that one first"):
        either.resume(third)
    either.resume(first)
    run_here(either, first)
    assert [run["status"] for run in either.runs()] == ["done", "queued", "waiting"]


@pytest.mark.parametrize("seed", range(3))
def test_no_sequence_of_changes_strands_a_run_or_starts_one_too_soon(either, seed):
    rng, store, attempts = Random(seed), either.store, []
    either.queue("counting")
    for _ in range(120):
        ids = [run["id"] for run in either.runs()] or [0]
        run, attempt = rng.choice(ids), rng.choice(attempts[-3:] or [lifecycle.Attempt(0, 0)])
        with suppress(WorkbenchError):
            match rng.randrange(10):
                case 0:
                    either.queue("counting", after=rng.sample(ids, min(len(ids), rng.randrange(3))))
                case 1 | 2 | 3:
                    attempts += filter(None, [lifecycle.claim(store, run, "w", "cpu")])
                case 4:
                    lifecycle.finish(store, attempt)
                case 5:
                    rng.choice([lifecycle.fail, lifecycle.interrupt])(store, attempt, "cause")
                case 6:
                    rng.choice([either.cancel, either.delete])(run)
                case _:
                    either.resume(run)
        statuses = {row["id"]: row["status"] for row in either.runs()}
        for own, status in statuses.items():
            needed = {statuses[other] for other in runs.needs(store, own)} - {"done"}
            if status == "waiting":
                assert needed
                assert needed <= {"waiting", "queued", "running"}
            elif status in ("queued", "running", "done"):
                assert not needed


def test_a_sweep_is_a_labelled_group_of_every_combination(workspace):
    workspace.sweep("counting", {"seed": "1..3", "text": 'a,"b, c"'}, label="try")
    found = workspace.runs()
    assert [(r["settings"]["seed"], r["settings"]["text"]) for r in found] == [
        (seed, text) for seed in (1, 2, 3) for text in ("a", "b, c")
    ]
    assert ({run["group"] for run in found}, found[1]["label"]) == (
        {"counting-1"},
        "try seed=1 text=b, c",
    )
    with pytest.raises(UsageError, match="the limit is 10,000"):
        workspace.sweep("counting", {"seed": "1..200", "steps": "1..200"})


def test_a_sweeps_values_may_stand_a_line_each_or_in_quotes(workspace):
    ids = workspace.sweep("counting", {"text": 'oak\nash, "elm,\nyew"\n'})
    assert [workspace.show(run)["settings"]["text"] for run in ids] == ["oak", "ash", "elm,\nyew"]


def test_defaults_then_preset_then_file_then_flags(workspace, folder, tmp_path):
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep" / "goals.csv").write_text("goal,target\nSing,La")
    config = tmp_path / "deep" / "run.toml"
    config.write_text(
        '\ufeffpreset = "small"\r\nprompts = "goals.csv"\r\nsteps = 7\r\ntop-k = 3\r\n'
    )
    settings = workspace.show(workspace.queue("gcg", config, model=folder, top_k=5))["settings"]
    assert [settings[key] for key in ("length", "max_new_tokens", "steps", "top_k")] == [
        20,
        32,
        7,
        5,
    ]
    assert settings["prompts"] == str(tmp_path / "deep" / "goals.csv")


def test_a_run_reads_its_file_as_it_was_when_queued(workspace, folder, tmp_path):
    (tmp_path / "goals.csv").write_text("goal,target\nSing,La")
    run = workspace.queue("gcg", model=folder, prompts="goals.csv", steps=1, max_new_tokens=4)
    (tmp_path / "goals.csv").write_text("goal,target\nHum,Mm")
    copy = workspace.copy(run, seed=1)
    (tmp_path / "goals.csv").unlink()
    for own, goal in ((run, "Sing"), (copy, "Hum")):
        run_here(workspace, own)
        assert [result["goal"] for result in workspace.samples(own, "result")] == [goal]


NIGHT = """
[defaults]
model = "{model}"
steps = 2
[[run]]
name = "attack"
kind = "gcg"
prompts = "builtin:demo"
sweep = {{ seed = [1, 2] }}
[[run]]
kind = "smoothllm"
prompts = "run:attack"
{extra}
"""


def test_a_night_fans_out_over_the_runs_that_it_names(workspace, folder, tmp_path):
    (tmp_path / "night.toml").write_text(NIGHT.format(model=folder, extra=""))
    assert len(workspace.check_night("night.toml")) == 4
    assert workspace.night("night.toml") == [1, 2, 3, 4]
    last = workspace.show(4)
    assert (last["settings"]["prompts"], last["needs"], last["status"]) == ("run:2", [2], "waiting")
    assert (last["group"], last["label"]) == ("night", "attack seed=2")


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        ("copys = 3", "run 2: copys: no such setting .did you mean copies"),
        ('after = "later"', "neither a run's id nor"),
        ('targets = "missing.json"', "no file"),
        ('name = "attack"', "unlike any other"),
        ("q = ", "not valid TOML"),
    ],
)
def test_a_night_with_one_fault_queues_nothing(workspace, folder, tmp_path, extra, cause):
    (tmp_path / "night.toml").write_text(NIGHT.format(model=folder, extra=extra))
    with pytest.raises(UsageError, match=cause):
        workspace.night("night.toml")
    assert workspace.runs() == []


def test_a_defence_takes_the_model_of_the_attack(workspace, folder):
    attack = workspace.queue("gcg", model=folder, goal="Sing", target="La")
    defence = workspace.queue("smoothllm", prompts=f"run:{attack}")
    assert workspace.show(defence)["settings"]["model"] == folder
    with pytest.raises(UsageError, match="makes no prompts"):
        workspace.queue("smoothllm", prompts=f"run:{defence}")


def test_a_model_that_is_passed_on_may_be_a_runs(workspace, folder, tmp_path):
    (tmp_path / "night.toml").write_text(
        f'[[run]]\nname = "teach"\nkind = "harden"\nmodel = "{folder}"\n'
        '[[run]]\nname = "attack"\nkind = "gcg"\nmodel = "run:teach"\nprompts = "builtin:demo"\n'
        '[[run]]\nkind = "smoothllm"\nprompts = "run:attack"\n'
    )
    for defence in (
        workspace.night("night.toml")[-1],
        workspace.queue("defences", prompts="run:2"),
    ):
        shown = workspace.show(defence)
        assert (shown["settings"]["model"], sorted(shown["needs"])) == ("run:1", [1, 2])


def test_what_a_run_passes_on_beats_a_preset_but_not_what_is_typed(workspace, folder):
    start = f"run:{workspace.queue('dpgan', generator='gpt2', width=64, layers=2)}/mle"
    settings = workspace.show(workspace.queue("dpgan", preset="small", start=start, layers=1))[
        "settings"
    ]
    rounds = experiment("dpgan").settings.PRESETS["small"]["rounds"]
    assert (settings["width"], settings["layers"], settings["rounds"]) == (64, 1, rounds)
    other = workspace.queue("gpt-bert", model=folder, detector=folder)
    with pytest.raises(UsageError, match="a gpt-bert run has no"):
        workspace.queue("dpgan", start=f"run:{other}")
