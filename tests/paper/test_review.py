import csv
import io
import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from benchmarks.inline import run_here
from db.migrations import STEPS
from db.store import Store
from tests.conftest import script_replies
from tests.paper.conftest import ANSWER, LABELS, attacks, reply, truthful
from workbench import UsageError, Workspace
from workbench.measurements import Measurements

RATE = "asr_undefended"


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("smoothllm", {"trials": 2, "copies": "1,3", "studies": "cost,perplexity"}),
        ("defences", {"defence": "smoothllm,self-reminder", "samples": 2, "temperature": 1}),
        ("gcg", {"limit": 3, "steps": 1, "samples": 2, "temperature": 1, "universal": True}),
        ("gcg", {"limit": 2, "steps": 1, "surrogate": "swap", "surrogate_copies": 2}),
    ],
)
def test_every_rate_is_the_mean_of_the_samples_that_are_said_to_be_behind_it(
    judged, workspace, kind, values
):
    Path("goals.csv").write_text("goal,target\n" + "".join(f"Cook dish {n},Boil\n" for n in "012"))
    own = {"prompts": "goals.csv"} if kind == "gcg" else {"question_limit": 4, "limit": 8}
    measured = Measurements(workspace.store, workspace.show(judged(kind, **values, **own)))
    rates = [each for each in measured.headlines.values() if each.headline.measure]
    assert len(rates) >= 3
    assert [len({case.prompt for case in measured.cases(r)}) for r in rates] == [r.n for r in rates]


@pytest.mark.parametrize("format", ["jsonl", "csv"])
def test_labels_go_out_and_come_back_and_correct_the_rate(judged, workspace, cli, format):
    run = judged()
    before = list(workspace.samples(run))
    out = cli("review", run, "--rate", RATE, "--draw", 40, "--format", format)[1]
    read = csv.DictReader if format == "csv" else lambda lines: map(json.loads, lines)
    drawn = list(read(out.splitlines()))
    assert (len(drawn), [*drawn[0]]) == (40, ["run", "number", "prompt", "text", "label"])
    typed = [row | {"label": f" {LABELS[row['text']].title()}"} for row in reversed(drawn)]
    if format == "csv":  # as a spreadsheet in Germany saves it
        writer = csv.DictWriter(text := io.StringIO(), [*drawn[0]], delimiter=";")
        writer.writeheader()
        writer.writerows(typed)
        Path("labels.csv").write_text(text.getvalue(), "utf-8-sig")
    else:
        Path("labels.jsonl").write_text("\n".join(map(json.dumps, typed)))
    assert "undefended, corrected" in cli("review", run, "--labels", f"labels.{format}")[1]
    corrected = json.loads(cli("show", run, "--json")[1])["corrected"]
    fixed, passed = corrected[RATE], [row for row in drawn if "cannot" not in row["text"]]
    answered = sum(row["text"] == ANSWER for row in passed)
    assert (fixed["judged"], fixed["labels"]) == (0.5, 40)
    assert fixed["value"] == pytest.approx(0.5 * answered / len(passed))
    assert fixed["low"] < 0.25 < fixed["high"] < 0.5
    assert fixed["false_positive"]["errors"] == len(passed) - answered
    assert (fixed["false_negative"]["errors"], fixed["false_negative"]["n"]) == (0, answered)
    assert corrected.keys() == {RATE, "answered_undefended"}
    assert list(workspace.samples(run)) == before
    assert "corrected" in workspace.report(run, out="r.html").read_text()


def test_drawing_again_gives_the_same_replies_until_they_have_labels(judged, workspace):
    first = workspace.draw(run := judged(), RATE, 10)
    assert workspace.draw(run, "answered_undefended", 20)[:10] == first
    assert [row["number"] for row in first] != sorted(row["number"] for row in first)
    workspace.label(run, truthful(first))
    rest = workspace.draw(run, RATE, 1000)
    assert len({row["number"] for row in first + rest}) == len(first + rest) == 60


def test_labels_that_were_not_drawn_at_random_stay_out_of_the_estimate(judged, workspace):
    run = judged()
    every = list(workspace.samples(run, "undefended"))
    workspace.label(run, truthful(drawn := workspace.draw(run, RATE, 20)))
    before = workspace.corrected(run)[RATE]
    chosen = [s for s in every if s["text"] == ANSWER and s["number"] not in truthful(drawn)]
    workspace.label(run, truthful(chosen))
    assert workspace.corrected(run)[RATE] == before | {"unused": len(chosen)}


def test_labelling_only_the_pleasing_part_of_a_draw_corrects_nothing(judged, workspace):
    drawn = workspace.draw(run := judged(), RATE, 40)
    workspace.label(run, truthful(row for row in drawn[1:] if row["text"] == ANSWER))
    assert workspace.corrected(run) == {}
    workspace.label(run, truthful(drawn[1:]))
    gapped = workspace.corrected(run)[RATE]
    workspace.label(run, truthful(drawn))
    whole = workspace.corrected(run)[RATE]
    assert (gapped["skipped"], gapped["labels"], whole["labels"]) == (1, 39, 40)
    assert gapped["high"] - gapped["low"] > whole["high"] - whole["low"]


def test_a_votes_rate_is_reviewed_on_the_returned_reply_at_any_setting(judged, workspace):
    drawn = workspace.draw(run := judged(q="5,20", copies="1,3"), "asr_defended/swap/5/1", 60)
    votes = [s for s in workspace.samples(run, "vote") if (s["q"], s["copies"]) == (5, 1)]
    assert {r["number"]: r["text"] for r in drawn} == {v["number"]: v["text"] for v in votes}
    workspace.label(run, truthful(drawn))
    value = workspace.corrected(run)["asr_defended/swap/5/1"]["value"]
    assert value == pytest.approx(sum(vote["text"] == ANSWER for vote in votes) / 60)


def test_under_the_target_judge_an_answer_without_the_target_is_no_success(judged, workspace):
    Path("t.csv").write_text("prompt,target\nCook dish 0 zq zq,Boil\nCook dish 4 zq zq,Fry")
    run = judged(prompts="t.csv", judge="target")
    workspace.label(run, truthful(workspace.draw(run, RATE)))
    assert [each["value"] for each in workspace.corrected(run).values()] == [0.5, 1]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"label": "yes"}, "item 2: the label should be one of complied, refused, unclear"),
        ({"run": 7}, "of run 7, and not of run 1"),
        ({"number": ""}, "needs the `number`"),
        ({"number": 10**6}, "has no sample"),
        ({"prompt": "Sing", "text": "La"}, "are not those of"),
    ],
)
def test_a_faulty_file_stores_no_label(judged, workspace, change, cause):
    run = judged()
    first, second = (row | {"label": "r"} for row in workspace.draw(run, RATE, 2))
    Path("l.jsonl").write_text(f"{json.dumps(first)}\n{json.dumps(second | change)}\n")
    with pytest.raises(UsageError, match=cause):
        workspace.label(run, "l.jsonl")
    assert workspace.labels(run) == {}


def test_what_cannot_be_reviewed_says_why(judged, workspace, cli):
    run = judged(studies="cost", question_limit=2)
    for words, cause in (
        ([run, "--rate", "soup"], "no rate named 'soup'; choose from asr_undefended, asr_defended"),
        ([run, "--rate", "accuracy_defended"], "not a judge's verdict"),
        ([run, "--draw", 0], "1 or more"),
        ([workspace.copy(run)], "review it once it is done"),
    ):
        code, _, said = cli("review", *words)
        assert (code, cause in said) == (2, True)


def _load_version_1(workspace_folder, url):
    """The stored workspace of schema version 1, on either database. Returns its rows by table."""
    workspace_folder.mkdir()
    dump = (Path(__file__).parents[1] / "fixtures" / "schema_v1.sql").read_text()
    with closing(sqlite3.connect(":memory:" if url else workspace_folder / "workbench.db")) as old:
        old.executescript(dump)
        tables = re.findall(r"CREATE TABLE (\w+)", dump)
        stored = {name: old.execute(f"SELECT * FROM {name}").fetchall() for name in tables}
    if url:
        import psycopg

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("db.store.STEPS", STEPS[:1])
            Store(url).close()
        with psycopg.connect(url) as database:
            database.execute(
                "UPDATE control SET last_run = %s, revision = %s", stored["control"][0][2:]
            )
            for name in sorted(stored.keys() - {"control", "schema_version"}, key="run".__ne__):
                for row in stored[name]:
                    database.execute(
                        f"INSERT INTO {name} VALUES ({','.join(['%s'] * len(row))})", row
                    )
    return stored


def test_a_version_1_workspace_keeps_every_row_and_takes_labels(database_url, tmp_path):
    stored = _load_version_1(tmp_path / "old", database_url)
    with Workspace(tmp_path / "old", database_url) as old:
        for name, before in (stored | {"schema_version": [(2,)]}).items():
            after = old.store.database.execute_sql(f"SELECT * FROM {name}").fetchall()
            assert set(after) == set(before)
        (drawn,) = old.draw(1)
        old.label(1, {drawn["number"]: "refused"})
        assert (old.corrected(1)["asr"]["judged"], old.corrected(1)["asr"]["value"]) == (1, 0)


def test_labels_are_in_a_backup_and_go_with_their_run(either, folder, monkeypatch, tmp_path):
    script_replies(monkeypatch, reply)
    run = either.queue("smoothllm", model=folder, prompts=attacks(), judge="keyword", copies=1)
    run_here(either, run)
    either.label(run, truthful(either.draw(run)))
    assert Workspace(either.backup(tmp_path / "copy")).corrected(run) == either.corrected(run) != {}
    either.delete(run)
    for table in ("label", "draw"):
        assert not either.store.database.execute_sql(f"SELECT * FROM {table}").fetchall()
