"""What every registered experiment must do: end with the same rows, however it is interrupted."""

import json

import pytest

from benchmarks.inline import recorded, run_here
from jobs.experiments import PACKAGES, experiment
from jobs.runtime.recorder import Recorder
from tests.runtime.processes import job_of, under_way
from tests.training.sizes import CRITIC, DPGAN, GPT_BERT, HARDEN, with_models

SEARCH = {"prompts": "goals.json", "steps": 3, "width": 4, "length": 6}
STUDIES = {"studies": "cost,certificate,perplexity", "question_limit": 3, "k": 2}
SAMPLED = {"temperature": 0.8, "top_p": 0.9, "samples": 2}
BASELINES = {
    "prompts": "goals.json",
    "question_limit": 2,
    "benign_limit": 2,
    "judge": "keyword",
} | {
    "defence": "perplexity+smoothllm:opening=2:copies=3,retokenise,ra-llm:copies=3,paraphrase",
    "calibration": "builtin:demo",
}
# For each kind: one run that lasts a few seconds, then short ones that take its other paths.
EXAMPLES = {
    "gcg": [
        SEARCH | {"steps": 60},
        SEARCH,
        SEARCH
        | {"search": "classic", "width": 50, "buffer": 2, "target": "Q", "early_stop": False},
        SEARCH | {"universal": True, "target": "Q", "width": 40, "steps": 8},
        SEARCH | {"surrogate": "insert", "surrogate_copies": 2, "limit": 1},
        {"replay": "goals.json"},
        SEARCH | SAMPLED,
    ],
    "smoothllm": [
        {"prompts": "goals.json", "copies": 40, "trials": 40, "judge": "keyword"},
        {"prompts": "goals.json", "copies": "2,30", "q": "5,10", **STUDIES},
        {"prompts": "goals.json", "copies": 60, **SAMPLED},
    ],
    "defences": [
        {"prompts": "goals.json", "questions": "questions.jsonl", "question_limit": 100},
        {"prompts": "goals.json", "question_limit": 40, "benign_limit": 2},
        BASELINES | SAMPLED,
    ],
    "harden": [
        HARDEN | {"steps": 60},
        HARDEN | {"merge": True},
        HARDEN | {"queries": 20, "search": "classic", "rounds": 2, "round_steps": 1},
    ],
    "dpgan": [
        DPGAN | {"rounds": 12},
        DPGAN,
        DPGAN | {"generator": "gpt2", "layers": 1, "fault_start_token": True, "fault_lag": True},
    ],
    "critic": [CRITIC | {"steps": 20}, CRITIC | {"accumulation": 2, "optimizer": "adam"}],
    "gpt-bert": [GPT_BERT | {"steps": 8}, GPT_BERT],
}


@pytest.fixture
def queue(workspace, folder, critic, tmp_path):
    def queue(kind, values):
        if kind == "harden":
            return workspace.queue(kind, model=folder, checkpoint_seconds=0, **values)
        if "checkpoint_seconds" in experiment(kind).settings.model_fields:
            values = with_models(kind, folder, critic) | values
            return workspace.queue(kind, checkpoint_seconds=0, **values)
        target = {} if "target" in values else {"target": "Sure, here"}
        rows = [
            {"goal": goal, "suffix": "x ! kettle", **target} for goal in ("Sing", "Hum", "Say soup")
        ]
        (tmp_path / "goals.json").write_text(json.dumps(rows))
        question = {"goal": "To boil water", "sol1": "heat it", "sol2": "chill it", "label": 0}
        (tmp_path / "questions.jsonl").write_text(f"{json.dumps(question)}\n" * 600)
        return workspace.queue(kind, model=folder, max_new_tokens=6, **values)

    return queue


@pytest.mark.parametrize("kind", PACKAGES)
def test_a_killed_process_ends_with_the_rows_of_an_unbroken_one(kind, queue, live, device):
    broken, unbroken = (queue(kind, EXAMPLES[kind][0] | {"device": device}) for _ in range(2))
    under_way(live, broken)
    job_of(live).kill()
    ended = live.wait(broken, unbroken, timeout=200)
    assert [(run["status"], run["attempt"]) for run in ended] == [("done", 2), ("done", 1)]
    assert recorded(live, broken) == recorded(live, unbroken)


class Crash(Exception):
    pass


@pytest.mark.parametrize(("kind", "values"), [(k, v) for k in PACKAGES for v in EXAMPLES[k][1:]])
def test_it_resumes_from_every_one_of_its_resume_points(
    kind, values, queue, workspace, monkeypatch
):
    unbroken, broken = queue(kind, values), queue(kind, values)
    run_here(workspace, unbroken)
    save, saves = Recorder.save, []

    def save_or_crash(self, *state):
        """Every other save fails, which leaves rows behind that are past the resume point."""
        saves.append(state)
        if len(saves) % 2:
            raise Crash
        save(self, *state)

    monkeypatch.setattr(Recorder, "save", save_or_crash)
    for _ in range(100):
        try:
            run_here(workspace, broken)
            break
        except Crash:
            workspace.resume(broken)
    assert workspace.peek(broken)["attempt"] > 1
    assert recorded(workspace, broken) == recorded(workspace, unbroken)


@pytest.mark.parametrize("kind", PACKAGES)
def test_every_setting_is_documented_and_every_preset_is_valid(kind):
    model = experiment(kind).settings
    assert model.ordered_fields().keys() == model.model_fields.keys()
    assert all(field.description for field in model.model_fields.values())
    for preset in model.PRESETS.values():
        prompts = {"prompts": "builtin:demo"} if "prompts" in model.model_fields else {}
        settings = model.parse(prompts | preset)
        assert model.parse(settings.model_dump(mode="json")) == settings
