"""Real workers and real jobs, ended in the ways that a night can end them."""

import os
import signal
import subprocess
import threading

import psutil
import pytest

from benchmarks.inline import recorded, run_here
from benchmarks.soak import soak
from db import lifecycle
from jobs.runtime import detached, disk, launcher, supervisor
from jobs.runtime.locks import try_lock
from jobs.runtime.processes import Standbys
from jobs.runtime.slots import Grant
from tests.conftest import until
from tests.runtime.processes import gone, job_of, start_worker, under_way, worker_of
from workbench import Workspace

SLOW = {"steps": 20, "pause": 0.1}


@pytest.fixture
def unbroken(tmp_path, monkeypatch):
    with monkeypatch.context() as patch, Workspace(tmp_path / "other") as other:
        patch.setenv("WORKBENCH_AUTOSTART", "0")
        return recorded(other, run_here(other, other.queue("counting", steps=20))["id"])


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.parametrize("victim", [job_of, worker_of])
def test_a_killed_run_resumes_and_leaves_no_orphan(live, unbroken, victim, number):
    run = live.queue("counting", **SLOW)
    under_way(live, run)
    job = job_of(live)
    victim(live).send_signal(number)
    until(lambda: gone(job), seconds=5)
    (ended,) = live.wait(run, timeout=60)
    assert (ended["status"], ended["attempt"]) == ("done", 2)
    assert recorded(live, run) == unbroken


def test_after_a_reboot_looking_at_the_queue_brings_a_worker_back(live, cli, unbroken):
    run = live.queue("counting", **SLOW)
    under_way(live, run)
    everything = [worker_of(live), job_of(live)]
    for process in everything:
        process.suspend()
    for process in everything:
        process.kill()
    until(lambda: cli("worker", "status", "--json")[1].strip() == "[]")
    cli("list")
    until(lambda: live.peek(run)["status"] == "done")
    assert recorded(live, run) == unbroken


def test_a_dropped_connection_stops_nothing(live, tmp_path):
    # A user's own db.py, beside the command, must not stand in for ours either.
    (live.home.root / "db.py").write_text("raise SystemExit('shadowed')")
    command = launcher.python(
        "workbench", "queue", "counting", "--steps=20", "--pause=0.1", "--wait"
    )
    with subprocess.Popen(command, start_new_session=True, stdout=subprocess.PIPE) as shell:
        run = int(shell.stdout.readline())
        under_way(live, run)
        os.killpg(shell.pid, signal.SIGHUP)
    worker_of(live).send_signal(signal.SIGHUP)
    until(lambda: live.peek(run)["status"] == "done")
    assert live.peek(run)["attempt"] == 1


def test_a_failure_keeps_its_rows_and_log_and_the_queue_goes_on(live):
    bad = live.queue("counting", steps=6, fault="raise", text="no soup")
    failed, blocked, good = live.wait(
        bad, live.queue("counting", after=bad), live.queue("counting")
    )
    assert (failed["error"], good["status"]) == ("ValueError: no soup", "done")
    assert (blocked["status"], blocked["attempt"]) == ("failed", 0)
    assert len(list(live.samples(bad))) == 3
    assert any("Traceback" in event["message"] for event in live.logs(bad))


def test_a_run_that_keeps_dying_fails_with_the_cause(live):
    (ended,) = live.wait(live.queue("counting", steps=6, fault="abort"), timeout=60)
    assert (
        ended["error"] == "died 5 times without progress; the last time, it was killed by SIGKILL"
    )


def test_cancelling_ends_the_process_keeps_the_rows_and_can_be_resumed(live, unbroken):
    run = live.queue("counting", **SLOW)
    under_way(live, run)
    job = job_of(live)
    live.cancel(run)
    until(lambda: gone(job), seconds=10)
    assert live.peek(run)["status"] == "cancelled"
    assert 0 < len(list(live.samples(run))) < 20
    assert len([*(live.home.run_folder(run) / "checkpoints").glob("[!.]*")]) <= 2
    live.resume(run)
    live.wait(run, timeout=60)
    until(lambda: live.peek(run)["bytes"] == 0)  # a finished run needs no checkpoint
    assert recorded(live, run) == unbroken


def test_a_stopped_worker_stays_stopped_until_work_is_asked_for(live, cli):
    run = live.queue("counting", **SLOW)
    under_way(live, run)
    assert cli("worker", "stop")[0] == 0
    assert (live.show(run)["status"], live.workers()) == ("queued", [])
    assert not launcher.is_locked(live.home.local / "detached.lock")
    assert cli("wait", run)[0] == 0


def test_a_run_queued_just_as_an_idle_worker_leaves_still_gets_one(live, monkeypatch):
    lock = try_lock(live.home.local / "detached.lock")

    def leave_as_a_run_arrives(worker):
        live.queue("counting")  # finds the lock taken, and so starts no worker
        worker.idled = True

    monkeypatch.setattr(detached.Worker, "run", leave_as_a_run_arrives)
    monkeypatch.setattr("sys.argv", ["detached", str(os.dup(lock.fileno()))])
    lock.close()
    detached.main()
    until(lambda: live.peek(1)["status"] == "done")


def test_a_kill_for_memory_is_a_failure_that_says_so(workspace, monkeypatch):
    counter = iter(range(2))
    monkeypatch.setattr(supervisor, "oom_kills", lambda: next(counter))
    run = workspace.queue("counting", steps=4, fault="abort")
    attempt = lifecycle.claim(workspace.store, run, "test", "cpu")
    with (workspace.home.local / "slot").open("ab") as lock:
        supervisor.Supervisor(
            workspace.home,
            attempt,
            Grant({"cpu:0": lock}, {}),
            threading.Event(),
            Standbys(workspace.home),
        ).run()
    assert workspace.peek(run)["error"] == supervisor.OUT_OF_MEMORY
    workspace.resume(run)
    assert workspace.peek(run)["status"] == "queued"


@pytest.fixture
def small_disk(tmp_path):
    (folder := tmp_path / "small").mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=8m", "none", folder], capture_output=True
    ).returncode:
        pytest.skip("needs the right to mount a file system")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.parametrize(
    "fills", [{"ballast": 1_500_000}, {"text": "soup " * 20_000}], ids=["file", "rows"]
)
def test_a_full_disk_fails_one_run_holds_the_rest_and_loses_nothing(small_disk, monkeypatch, fills):
    monkeypatch.delenv("WORKBENCH_AUTOSTART")
    (small_disk / "filler").write_bytes(bytes(5 * 2**20))
    with Workspace(small_disk / "home") as workspace:
        try:
            first, second = (
                workspace.queue("counting", steps=12, **fills),
                workspace.queue("counting"),
            )
            assert workspace.wait(first, timeout=60)[0]["error"] == disk.FULL
            until(
                lambda: (
                    "disk is full" in workspace.workers()[0]["note"]
                    or workspace.peek(second)["status"] == "done"
                )
            )
            (small_disk / "filler").unlink()
            workspace.resume(first)
            assert {run["status"] for run in workspace.wait(first, second, timeout=60)} == {"done"}
            assert [sample["step"] for sample in workspace.samples(first)] == list(range(12))
        finally:
            launcher.stop(workspace.home)


def test_a_short_soak(tmp_path, database_url):
    result = soak(tmp_path, database_url, count=14, kills=7, seed=1)
    assert (result["done"], result["equal"], result["integrity"]) == (14, 14, "ok")
    assert result["resumed"] > 0


def cut_other_connections(workspace):
    workspace.store.database.execute_sql(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
        " WHERE datname = current_database() AND pid <> pg_backend_pid()"
    )


def test_drain_runs_the_queue_in_order_and_exits(either):
    low, high = either.queue("counting"), either.queue("counting", priority=5)
    after, impossible = (
        either.queue("counting", after=low, priority=9),
        either.queue("counting", gpus=2),
    )
    assert start_worker(either, "one", "--drain").wait(60) == 0
    done = sorted(either.runs("done"), key=lambda run: run["started"])
    assert [run["id"] for run in done] == [high, low, after]
    assert (either.peek(impossible)["status"], either.workers()) == ("queued", [])


def test_a_silent_hosts_run_moves_and_its_late_writes_are_refused(postgres, monkeypatch, unbroken):
    monkeypatch.setenv("WORKBENCH_LEASE", "3")
    workspace = Workspace(database_url=postgres)
    run = workspace.queue("counting", steps=20, pause=0.2)
    with workspace, start_worker(workspace, "one") as first:
        try:
            under_way(workspace, run)
            frozen = [psutil.Process(first.pid), *psutil.Process(first.pid).children()]
            for process in frozen:
                process.suspend()
            cut_other_connections(workspace)
            with start_worker(workspace, "two", "--drain") as second:
                until(lambda: workspace.peek(run)["attempt"] == 2)
                for process in frozen:
                    process.resume()
                assert second.wait(60) == 0
        finally:
            first.kill()
        ended = workspace.peek(run)
        assert (ended["status"], ended["device"]) == ("done", "two cpu:0")
        assert recorded(workspace, run) == unbroken


def test_workers_and_jobs_outlast_losing_their_connections(postgres, unbroken):
    with Workspace(database_url=postgres) as workspace:
        ids = workspace.queue("counting", **SLOW), workspace.queue("counting")
        with start_worker(workspace, "one", "--drain") as worker:
            under_way(workspace, ids[0])
            cut_other_connections(workspace)
            assert worker.wait(60) == 0
        assert [workspace.peek(run)["status"] for run in ids] == ["done", "done"]
        assert recorded(workspace, ids[0]) == unbroken


def test_a_process_stands_by_for_the_next_run_and_outlives_no_worker(live, folder):
    first = live.queue("counting", steps=10**6, pause=0.05)
    values = {"model": folder, "goal": "Sing", "target": "La", "steps": 10**6, "judge": "keyword"}
    runs = live.sweep("gcg", {"seed": [1, 2]}, max_new_tokens=2, early_stop=False, **values)
    under_way(live, first)

    def standing_by():
        return [each for each in worker_of(live).children() if "preload" in each.cmdline()]

    (ready,) = until(standing_by)
    live.cancel(first)
    until(lambda: any("slot-" in file.path for file in ready.open_files()))
    assert live.peek(runs[0])["attempt"] == 1
    (later,) = until(lambda: [each for each in standing_by() if each != ready])
    worker_of(live).kill()
    until(lambda: gone(ready) and gone(later))
