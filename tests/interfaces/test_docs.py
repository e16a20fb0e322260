import re
import shlex
import tomllib
from pathlib import Path

import pytest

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
        shlex.split(line, comments=True)[1:] for line in lines if line.startswith("workbench ")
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


def test_the_guides_experiment_runs(workspace, folder, cli, tmp_path, monkeypatch):
    guide = (ROOT / "docs/extending.md").read_text("utf-8")
    (tmp_path / "typos").mkdir()
    for name, code in re.findall(r'```python title="(.*?)"\n(.*?)```', guide, re.DOTALL):
        (tmp_path / name).write_text(code)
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
