"""Comparisons, seeds, the report, and the charts that are saved with a run."""

import base64
import csv
import json
import shlex
from html.parser import HTMLParser
from pathlib import Path
from statistics import fmean, stdev

import pytest

from benchmarks.inline import run_here
from db import lifecycle
from jobs.runtime import autoplot
from jobs.runtime.recorder import Recorder
from tests.conftest import until
from workbench import WorkbenchError
from workbench.fetching import scp_command

HOSTILE = "</td><script>alert(1)</script> {{ 7*7 }} $x^$ \x1b[2J"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts += [text.strip()] * bool(text.strip())


@pytest.fixture
def walks(workspace):
    """Three seeds at each of two lengths, as the group `walks`. Gives each run's total."""
    ids = workspace.sweep("counting", {"steps": [2, 4], "seed": "1..3"}, group="walks")
    return [run_here(workspace, run)["summary"]["total"] for run in ids]


def test_a_comparison_has_what_differs_and_the_mean_and_spread(workspace, walks, cli):
    short, long = json.loads(cli("compare", "walks", "--json")[1])
    assert (short["settings"], long["settings"]) == ({"steps": 2}, {"steps": 4})
    assert (long["runs"], long["seeds"]) == ([4, 5, 6], [1, 2, 3])
    total = long["results"]["total"]
    assert (total["mean"], total["sd"]) == pytest.approx((fmean(walks[3:]), stdev(walks[3:])))
    assert f"{fmean(walks[3:]):.3g} ± {stdev(walks[3:]):.3g}" in cli("compare", "walks")[1]


def test_an_unfinished_run_and_a_repeated_seed_are_no_evidence(workspace, walks):
    with pytest.raises(ValueError, match="step"):
        run_here(workspace, failed := workspace.queue("counting", fault="raise"))
    assert workspace.compare(failed)[0]["results"] == {}
    run_here(workspace, again := workspace.copy(1))
    assert [arm["runs"] for arm in workspace.compare(1, 2, again)] == [[1, 2], [again]]


def test_defences_of_different_seeds_are_seeds_and_a_changed_file_is_not(workspace, folder):
    attacks = []
    for seed, target in ((1, "La"), (2, "La"), (3, "Do")):
        Path("goals.csv").write_text(f"goal,target\nSing,{target}")
        attacks.append(workspace.queue("gcg", model=folder, prompts="goals.csv", seed=seed))
    defences = [workspace.queue("smoothllm", prompts=f"run:{run}") for run in attacks]
    compared = workspace.compare(*attacks, *defences)
    assert [arm["runs"] for arm in compared] == [[1, 2], [3], [4, 5], [6]]
    assert len({arm["name"] for arm in compared}) == 4


def test_seeds_are_a_mean_within_their_range_or_a_line_each(workspace, walks, cli):
    (plot,) = workspace.plots("walks")
    last = plot.panels[""]["steps=4"].points[-1]
    assert (last.y, last.interval) == (fmean(walks[3:]), (min(walks[3:]), max(walks[3:])))
    assert plot.note == "Mean of 3 seeds, with their lowest and highest"
    _, out, err = cli("plot", 4, 5, 6, "--each-seed", "--out", "my figures")
    rows = csv.DictReader(Path(out.splitlines()[1]).read_text().splitlines())
    assert {row["series"]: float(row["y"]) for row in rows} == {
        f"seed {seed}": total for seed, total in enumerate(walks[3:], start=1)
    }
    assert "scp -r" in err


def test_a_group_stands_for_those_of_its_runs_that_fit(workspace, cli):
    run_here(workspace, workspace.sweep("counting", {"seed": "1..3"}, group="7")[0])
    assert cli("cancel", "group:7")[0] == 0
    assert [run["status"] for run in workspace.runs()] == ["done", "cancelled", "cancelled"]
    assert (cli("resume", "group:7")[0], len(workspace.runs("queued"))) == (0, 2)
    assert cli("compare", "soup")[::2] == (
        2,
        "workbench: 'soup' is neither a run's id nor the name of a group\n",
    )


def test_a_run_that_refuses_a_change_holds_up_no_other(workspace):
    done, first = workspace.sweep("counting", {"seed": [1, 2]})
    run_here(workspace, done)
    second = workspace.queue("counting", after=first)
    for change, cause, statuses in (
        (workspace.cancel, "has ended already", ["done", "cancelled", "cancelled"]),
        (workspace.resume, "only a failed or cancelled", ["done", "queued", "waiting"]),
    ):
        with pytest.raises(WorkbenchError, match=f"^run 1 [^;]*{cause}[^;]*$"):
            change(done, first, second)
        assert [run["status"] for run in workspace.runs()] == statuses
    with pytest.raises(WorkbenchError, match="no run 9"):
        workspace.delete(first, second, 9)
    assert [run["id"] for run in workspace.runs()] == [done]


@pytest.fixture
def tuned(workspace):
    """A flagged run with a pair of samples and a table of rewards, all in hostile words."""
    run = workspace.queue("counting", label=HOSTILE, text=HOSTILE)
    attempt = lifecycle.claim(workspace.store, run, "test", "cpu")
    with Recorder(workspace.home, attempt) as job:
        job.metric("total", 0, 1.0)
        base = job.sample("base", 0, "1", "A dog", "bites")
        job.sample("tuned", 9, "1", "A dog", HOSTILE, parent=base)
        job.tokens("rewards", 9, "1", [{"token": "<b>", "logprob": -1.0, "reward": 8e-8}])
        job.summarise(flags=["The generator collapsed."])
    lifecycle.finish(workspace.store, attempt)
    return run


def test_a_report_stands_alone_and_text_stays_text(workspace, tuned):
    page = Page(workspace.report(tuned, out="r.html"))
    assert "script" not in page.tags
    assert all(link.startswith(("data:", "#")) for link in page.links)
    assert b"<svg" in base64.b64decode(next(x for x in page.links if "svg" in x).split(",")[1])
    at = page.texts.index("A dog")
    assert page.texts[at + 1 : at + 3] == ["bites", HOSTILE.replace("\x1b", "␛")]
    assert page.texts[page.texts.index("<b>") + 1] == "8e-8"
    assert any("The generator collapsed." in text for text in page.texts)


def test_flags_and_rewards_reach_the_command_line(tuned, cli):
    for words in (["list"], ["show", tuned], ["wait", tuned]):
        assert "The generator collapsed." in "".join(cli(*words)[1:])
    (row,) = csv.DictReader(cli("tokens", tuned, "--format", "csv")[1].splitlines())
    assert float(row["reward"]) == 8e-8


def test_token_rewards_are_a_figure_with_its_numbers(workspace, tuned):
    *_, picture, numbers = workspace.plot(tuned, out="figures", format="svg")
    assert (picture.name, "Step 9" in picture.read_text()) == ("counting-1-token-rewards.svg", True)
    (row,) = csv.DictReader(numbers.read_text().splitlines())
    assert (row["step"], row["token"], float(row["reward"])) == ("9", "<b>", 8e-8)
    autoplot.save(workspace.home, tuned)
    assert (
        Path(workspace.show(tuned)["charts"], "token-rewards.csv").read_text()
        == numbers.read_text()
    )
    assert list(workspace.tokens(tuned, "likeliest")) == []


def test_a_report_replaces_only_its_own_earlier_self(workspace, cli):
    first, second = workspace.sweep("counting", {"seed": [1, 2]})
    Path("mine.html").write_text("mine")
    _, out, err = cli("report", first, "--out", "mine.html")
    assert (Path(out.strip()).name, Path("mine.html").read_text()) == ("mine-2.html", "mine")
    assert "left as it is" in err
    workspace.edit(first, label="renamed")
    assert "renamed" in workspace.report(first, out="mine-2.html").read_text()
    assert workspace.report(second, out="mine-2.html").name == "mine-2-2.html"
    with pytest.raises(WorkbenchError, match=r"mine\.html"):
        workspace.report(first, out="mine.html/r.html")


def test_the_scp_command_names_the_way_that_ssh_came_in(monkeypatch):
    monkeypatch.setenv("SSH_CONNECTION", "::1 50000 ::1 2222")
    monkeypatch.setenv("LOGNAME", "ada")
    words = shlex.split(scp_command([Path("/my plots/a$b.png")]))
    assert words == ["scp", "-P", "2222", r"ada@[::1]:/my\ plots/a\$b.png", "."]


def test_charts_are_saved_when_a_run_ends_well_or_not(live, cli, monkeypatch):
    monkeypatch.delenv("WORKBENCH_CHARTS", raising=False)
    live.wait(live.queue("counting"), live.queue("counting", fault="raise"))
    for run, steps in ((1, 5), (2, 2)):
        folder = Path(until(lambda run=run: live.show(run)["charts"]))
        assert (folder / "walk.png").read_bytes().startswith(b"\x89PNG")
        assert len((folder / "walk.csv").read_text().splitlines()) == 1 + steps
        assert str(folder) in cli("show", run)[1]


def test_a_chart_that_cannot_be_drawn_is_only_a_warning(workspace, monkeypatch):
    run = run_here(workspace, workspace.queue("counting"))["id"]
    monkeypatch.setattr("plots.figures.render", lambda *_: 1 / 0)
    monkeypatch.setattr("sys.argv", ["autoplot", str(run)])
    monkeypatch.setattr("signal.alarm", lambda _: None)
    autoplot.main()
    assert (workspace.show(run)["status"], workspace.show(run)["charts"]) == ("done", None)
    assert "not saved: ZeroDivisionError" in list(workspace.logs(run))[-1]["message"]
