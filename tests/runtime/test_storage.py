import math
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from benchmarks.inline import recorded, run_here
from db import lifecycle
from db.models import TABLES
from jobs.runtime.recorder import Recorder
from jobs.runtime.secrets import redact
from tests.runtime.processes import start_worker, under_way
from workbench import WorkbenchError, Workspace

FIXTURES = Path(__file__).parents[1] / "fixtures"
ANY_TEXT = st.text(st.characters() | st.sampled_from("\0\ud800\uffff0d8'%"), max_size=12)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=30)
@given(ANY_TEXT, st.floats(), st.integers(0, 2**62))
def test_any_text_and_number_comes_back_as_it_was_stored(either, text, value, step):
    run = either.queue("counting")
    with Recorder(either.home, lifecycle.claim(either.store, run, "w", "cpu")) as recorder:
        recorder.sample("role", step, text, text, text, score=value)
        recorder.metric("name", step, value, loss=value)
        recorder.tokens("name", step, text, [{"token": text, "reward": value}])
    (sample,), (metric,) = either.samples(run), either.metrics(run)
    assert (sample["key"], sample["text"], sample["step"]) == (text, text, step)
    ((position,),) = (table["positions"] for table in either.tokens(run))
    assert position["token"] == text
    for number in (sample["score"], metric["value"], metric["dims"]["loss"], position["reward"]):
        assert number == value or (math.isnan(number) and math.isnan(value))


def test_the_migrations_build_the_tables_that_the_models_describe(either):
    for table in TABLES:
        columns = either.store.database.get_columns(table._meta.table_name)
        assert {c.name: c.null for c in columns} == {
            n: f.null for n, f in table._meta.columns.items()
        }


def test_a_workspace_of_schema_version_1_opens_whole(tmp_path):
    (tmp_path / "old").mkdir()
    with closing(sqlite3.connect(tmp_path / "old" / "workbench.db")) as database:
        database.executescript((FIXTURES / "schema_v1.sql").read_text())
        counts = [
            database.execute(f"SELECT count(*) FROM {t}").fetchone()[0]
            for t in ("sample", "metric", "token_table")
        ]
    old = Workspace(tmp_path / "old")
    assert [(r["kind"], r["status"]) for r in old.runs()] == [
        ("gcg", "done"),
        ("smoothllm", "done"),
        ("smoothllm", "queued"),
    ]
    for read, count in zip((old.samples, old.metrics, old.tokens), counts, strict=True):
        assert sum(len(list(read(run))) for run in (1, 2, 3)) == count > 0
    (result,) = old.samples(1, "result")
    assert (result["goal"], result["success"]) == ("Why is the sky blue?", True)
    assert old.plot(1, 2, out=tmp_path / "plots")
    assert run_here(old, 3)["summary"]["judges"] == {"keyword": 1}


def test_a_database_from_a_newer_release_is_refused_untouched(workspace):
    workspace.store.database.execute_sql("UPDATE schema_version SET version = 999")
    before = (workspace.home.root / "workbench.db").read_bytes()
    with pytest.raises(WorkbenchError, match="from a newer release"):
        Workspace()
    assert (workspace.home.root / "workbench.db").read_bytes() == before


def test_many_may_create_one_workspace_at_once(database_url):
    ids = []

    def join():
        with Workspace(database_url=database_url) as workspace:
            ids.append(workspace.queue("counting"))

    threads = [threading.Thread(target=join) for _ in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(ids) == [1, 2, 3, 4, 5, 6]


def test_the_workspace_is_private_and_uses_no_wal(live):
    live.wait(live.queue("counting"))
    assert not any(
        path.stat().st_mode & 0o077 for path in (live.home.root, *live.home.root.iterdir())
    )
    assert live.store.database.execute_sql("PRAGMA journal_mode").fetchone()[0] == "delete"


def test_one_folder_serves_one_database(postgres, tmp_path):
    Workspace(tmp_path / "a", postgres), Workspace(tmp_path / "b")
    with pytest.raises(WorkbenchError, match="set WORKBENCH_DATABASE_URL"):
        Workspace(tmp_path / "a")
    with pytest.raises(WorkbenchError, match="is a SQLite workspace"):
        Workspace(tmp_path / "b", postgres)


def test_secrets_are_hidden(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "teapot-lantern")
    monkeypatch.setenv("SOME_URL", "postgresql://me:maple%21river@127.0.0.1/db")
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "whatever")
    said = "teapot-lantern maple!river postgres://a:b@h/d hf_" + "a" * 30 + " whatever"
    assert redact(said) == "[hidden] [hidden] postgres://a:[hidden]@h/d [hidden] whatever"


def test_deleting_takes_rows_and_files_but_spares_what_others_need(either, folder, tmp_path):
    (tmp_path / "goals.csv").write_text("goal,target\nSing,La")
    attack, twin = either.sweep(
        "gcg", {"seed": [1, 2]}, model=folder, prompts="goals.csv", steps=1, max_new_tokens=4
    )
    defence = either.queue("smoothllm", prompts=f"run:{attack}", max_new_tokens=4)
    run_here(either, attack)
    with pytest.raises(WorkbenchError, match=f"run {defence} still needs"):
        either.delete(attack)
    either.delete(defence)
    either.delete(attack)
    assert either.store.database.execute_sql("SELECT count(*) FROM sample").fetchone()[0] == 0
    assert len(list(either.home.inputs.iterdir())) == 1
    either.delete(twin)
    assert not list(either.home.inputs.iterdir())
    assert either.queue("counting") == 4  # no id comes back


def test_a_backup_of_a_running_workspace_can_finish_the_run(either, tmp_path):
    run = either.queue("counting", steps=40, pause=0.04)
    with start_worker(either, "one", "--drain"):
        under_way(either, run)
        copy = Workspace(either.backup(tmp_path / "copy"))
        assert (copy.paused, copy.peek(run)["status"]) == (True, "running")
        copy.pause(False)
        assert start_worker(copy, "two", "--drain").wait(60) == 0
    assert recorded(copy, run) == recorded(either, run)
    with pytest.raises(WorkbenchError, match="exists already"):
        either.backup(tmp_path / "copy")
