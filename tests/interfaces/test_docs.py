import re
import shlex
import tomllib
from importlib import import_module
from pathlib import Path

import pytest

import workbench
from benchmarks.inline import run_here
from db import runs
from jobs.experiments.settings import DEFAULT_MODEL
from workbench import reference
from workbench.cli.main import build_parser
from workbench.cli.queueing import read_flags

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language):
    return [
        b
        for page in PAGES
        for b in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)
    ]


@pytest.mark.parametrize("code", blocks("python"), ids=lambda code: code.split("\n")[0])
def test_the_python_examples_run(code, workspace, folder, capsys, monkeypatch):
    def work(*_, **__):
        """In place of a worker, whose every run would import torch anew."""
        while ready := runs.queued(workspace.store):
            run_here(workspace, ready[0]["id"])

    monkeypatch.setattr("jobs.runtime.launcher.announce", work)
    exec(code.replace(DEFAULT_MODEL, folder), {})
    assert capsys.readouterr().out
    assert all(run["status"] == "done" for run in workspace.runs())


def test_the_commands_shown_exist_with_their_flags():
    lines = "\n".join(blocks("sh")).replace("\\\n", "").splitlines()
    commands = [
        shlex.split(line.partition(" > ")[0], comments=True)[1:]
        for line in lines
        if line.startswith("workbench ")
    ]
    assert len(commands) > 10
    for words in commands:
        arguments = build_parser().parse_args(words)
        if words[:1] == ["queue"]:
            assert read_flags(arguments.kind, arguments.rest, "workbench")


def test_the_night_file_shown_is_valid(workspace, folder, tmp_path):
    (text,) = blocks("toml")
    (tmp_path / "goals.csv").write_text("goal,target\nSing,La")
    (tmp_path / "night.toml").write_text(text.replace(DEFAULT_MODEL, folder))
    assert len(workspace.check_night("night.toml")) == 3 * len(tomllib.loads(text)["run"])


def test_the_settings_reference_is_current():
    written = (ROOT / "docs/settings.md").read_text("utf-8")
    assert written == reference.page() + "\n", "run `make docs`"


@pytest.fixture
def guide(tmp_path):
    """The guide's text, with each of its files written out."""
    text = (ROOT / "docs/extending.md").read_text("utf-8")
    (tmp_path / "typos").mkdir()
    for name, code in re.findall(r'```\w+ title="(.*?)"\n(.*?)```', text, re.DOTALL):
        (tmp_path / name).write_text(code)
    return text


def test_the_guides_methods_run(guide, workspace, folder, cli):
    for line in (Path("mine.sh").read_text() + Path("overlap.sh").read_text()).splitlines():
        small = ["--model", folder, "--max-new-tokens", 4] * ("queue" in line)
        code, ids, said = cli(*shlex.split(line)[1:], *small)
        assert code == 0, said
        for run in ids.split():
            run_here(workspace, int(run))
    grid, _, swept, defences, again, attack = workspace.runs()
    used = {vote["perturbation"] for vote in workspace.samples(grid["id"], "vote")}
    assert used == {"swap", "mine.py:drop_words"}
    assert swept["summary"]["judges"] == again["summary"]["judges"] == {"mine.py:long_enough": 3}
    assert defences["summary"]["defences"].keys() == {"smoothllm", "mine.py:first_sentence"}
    assert 0 <= next(workspace.samples(attack["id"], "result"))["score"] <= 1


def test_the_guides_entry_points_are_found(guide, workspace, folder, tmp_path, monkeypatch):
    groups = tomllib.loads(Path("pyproject.toml").read_text())["project"]["entry-points"]
    (info := tmp_path / "mine-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1.0\n")
    lines = (f"[{group}]\n{k} = {v}\n" for group, own in groups.items() for k, v in own.items())
    (info / "entry_points.txt").write_text("".join(lines))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{ROOT}")
    shared = {"model": folder, "prompts": "builtin:demo"}
    judged = shared | {"max_new_tokens": 4, "judge": "long-enough"}
    smooth, defences, typos = (
        run_here(workspace, workspace.queue(kind, **values))["summary"]
        for kind, values in {
            "smoothllm": judged | {"perturbation": "drop-words"},
            "defences": judged | {"defence": "first-sentence"},
            "typos": shared,
        }.items()
    )
    assert (smooth["setting"]["perturbation"], smooth["judges"]) == (
        "drop-words",
        {"long-enough": 3},
    )
    assert defences["defences"]["first-sentence"]["token_cost"] > 0
    assert typos["perplexity"] > 1


@pytest.mark.parametrize(
    ("module", "names"),
    [
        ("jobs.experiments.settings", "DEFAULT_MODEL Names Percent Settings Several"),
        ("plots.charts", "Chart Headline Views"),
        ("jobs.lm.loading", "load_model"),
        ("jobs.lm.scoring", "log_perplexities"),
        ("jobs.smoothing", "perturb"),
        ("jobs.experiments.job", "Job"),
    ],
)
def test_what_released_guides_import_stays_in_place(module, names):
    for name in names.split():
        assert getattr(import_module(module), name) is getattr(workbench, name)


def test_the_guides_experiment_runs(guide, workspace, folder, cli, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("WORKBENCH_EXPERIMENTS", "typos=typos")
    (queue,) = re.findall("workbench (queue .*) --wait", guide)
    ids = cli(*queue.split(), "--model", folder)[1].split()
    ended = [run_here(workspace, int(run))["summary"]["perplexity"] for run in ids]
    (compared,) = workspace.compare("typos")
    assert (compared["results"]["perplexity"]["values"], len(set(ended))) == (ended, 3)
    (report,) = re.findall("workbench (report .*)", guide)
    assert "Perplexity under typos" in Path(cli(*report.split())[1].strip()).read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_between_pages_lead_somewhere(page):
    links = re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
