"""Living beside a user's own modules, and with what the libraries really do."""

import logging
import subprocess
import sys
from pathlib import Path

import pynvml
import pytest
from peewee import OperationalError

from db import rows
from jobs.backends.server import ServerBackend
from jobs.data.conversation import Prompt
from jobs.lm.config import Decoding
from jobs.runtime import devices
from jobs.runtime.worker import Seldom
from tests.smoothllm.conftest import server  # noqa: F401 (a fixture)
from workbench import WorkbenchError, Workspace


@pytest.mark.parametrize(
    ("script", "ending"),
    [
        ("import workbench; print(workbench.Workspace().queue('counting'))", "1"),
        ("import workbench, db; db.mine", "rename yours, or call the `workbench` command"),
        ("import db, workbench", "rename yours, or call the `workbench` command"),
    ],
)
def test_the_api_works_beside_modules_of_the_same_names_or_says_why_not(script, ending):
    Path("db.py").write_text("mine = 1")
    Path("plots").mkdir()
    Path("jobs").mkdir()
    Path("jobs/__init__.py").write_text("raise SystemExit('mine')")
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout + done.stderr).strip().endswith(ending)


def test_a_full_database_is_not_hidden_by_its_failed_rollback(workspace):
    run = workspace.queue("counting")
    workspace.store.database.execute_sql("PRAGMA max_page_count = 1")
    with pytest.raises(OperationalError, match="full"):
        rows.log(workspace.store, run, "info", "x" * 100_000)


def test_a_damaged_database_is_a_workbench_error(tmp_path):
    (tmp_path / "workbench.db").write_text("soup " * 100)
    with pytest.raises(WorkbenchError, match="not a database"):
        Workspace(tmp_path)


def test_a_workspace_outlives_its_postgres_connection(postgres):
    with Workspace(database_url=postgres) as workspace:
        with pytest.raises(OperationalError):
            workspace.store.database.execute_sql("SELECT pg_terminate_backend(pg_backend_pid())")
        assert workspace.runs() == []


def test_an_outage_is_logged_once_a_minute():
    seldom, message = Seldom(), "Error reading from queue"
    records = [logging.makeLogRecord({"msg": message, "created": t}) for t in (0, 1, 59, 61, 62)]
    assert [record.created for record in records if seldom.filter(record)] == [0, 61]
    assert message in Path(sys.modules["huey.consumer"].__file__).read_text()


def test_nvml_is_started_once_and_a_driver_that_fails_shows_no_gpu(monkeypatch):
    started = []

    def count():
        if len(started) != 1:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_UNINITIALIZED)
        return 0

    monkeypatch.setattr(pynvml, "nvmlInit", lambda: started.append(True))
    monkeypatch.setattr(pynvml, "nvmlDeviceGetCount", count)
    assert (devices.gpus(), devices.gpus(), started) == ([], [], [True])
    started.append(True)
    assert devices.gpus() == []


def test_no_header_meant_for_openai_goes_to_another_server(server, monkeypatch):  # noqa: F811
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "authorization: Bearer pebble\nApi-Key: pebble")
    monkeypatch.setenv("OPENAI_ADMIN_KEY", "pebble")
    endpoint = ServerBackend(server.settings["endpoint"], "toy", Decoding(4))
    assert endpoint.generate([Prompt(prompt="Sing")])[0].answer == "Boil it."
    assert "pebble" not in str(server.requests)
