"""Checks of the machine and the workspace, each with its mend."""

import getpass
import platform
import re
import shutil
import sqlite3
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from db import runs
from jobs import __version__
from jobs.errors import cause
from jobs.runtime import devices, launcher
from jobs.runtime.storage import workspace_size
from workbench import wording
from workbench.workspace import Workspace

PACKAGES = ("torch", "transformers", "textual", "huey", "peewee")
LOW_DISK = 2 * 2**30


@dataclass(frozen=True)
class Finding:
    topic: str
    detail: str
    mend: str | None = None  # where there is a problem


def examine(home: str | None) -> Iterator[Finding]:
    yield from _versions()
    yield from _devices()
    try:
        workspace = Workspace(home)
    except Exception as error:
        mend = "check WORKBENCH_HOME and WORKBENCH_DATABASE_URL, or use a backup as the home"
        yield Finding("workspace", cause(error), mend)
        return
    yield from _storage(workspace)
    yield from _workers(workspace)


def _versions() -> Iterator[Finding]:
    found = [f"Python {platform.python_version()}", f"SQLite {sqlite3.sqlite_version}"]
    found.append(f"adversarial-workbench {__version__}")
    for package in PACKAGES:
        try:
            found.append(f"{package} {version(package)}")
        except PackageNotFoundError:
            yield Finding("versions", f"{package} is missing", "install the workbench again")
    yield Finding("versions", ", ".join(found))


def _devices() -> Iterator[Finding]:
    gpus = devices.gpus()
    if not gpus:
        yield Finding("devices", "no NVIDIA GPU is visible, so runs use the CPU")
        return
    for index, gpu in enumerate(gpus):
        yield Finding("devices", f"cuda:{index} {gpu.name}, {gpu.describe()}")
    # A build without kernels for an old GPU starts well enough, and fails at the first one.
    test = f"import torch; [torch.ones(2, device=i).sum().item() for i in range({len(gpus)})]"
    tried = subprocess.run([sys.executable, "-P", "-c", test], capture_output=True, text=True)
    if tried.returncode:
        why = (re.findall(r"(?m)^[\w.]*Error: .*", tried.stderr) or [tried.stderr.strip()[-200:]])[
            -1
        ]
        mend = "install the torch build for your GPU and driver: https://pytorch.org/get-started"
        yield Finding("devices", f"torch can't use the GPUs: {why}", mend)


def _storage(workspace: Workspace) -> Iterator[Finding]:
    home = workspace.home
    engine = "Postgres" if home.url else "SQLite"
    exposed = bool(home.files.stat().st_mode & 0o077)
    yield Finding(
        "workspace",
        f"{home.root}, on {engine}, uses {wording.size(workspace_size(home))}"
        + ("; others can read it" if exposed else ""),
        f"chmod -R go-rwx {home.files}" if exposed else None,
    )
    if not home.url:
        (result,), *_ = workspace.store.database.execute_sql("PRAGMA quick_check(1)").fetchall()
        mend = None if result == "ok" else "use a backup, or try sqlite3's .recover on a copy"
        yield Finding("database", f"integrity: {result}", mend)
    free = shutil.disk_usage(home.root).free
    mend = (
        "delete runs (`workbench delete ID`) or models (`hf cache ls`)" if free < LOW_DISK else None
    )
    yield Finding("disk", f"{wording.size(free)} free", mend)


def _workers(workspace: Workspace) -> Iterator[Finding]:
    living, pending = workspace.workers(), runs.counts(workspace.store)
    for worker in living:
        detail = f"pid {worker['pid']} on {worker['host']}: {', '.join(worker['devices'])}"
        mend = "free what it waits for, or cancel that run" if worker["note"] else None
        yield Finding("worker", "; ".join(filter(None, [detail, worker["note"]])), mend)
    if not living and pending:
        mend = f"run `workbench worker start`; its log is {launcher.log_file(workspace.home)}"
        yield Finding("worker", f"none is running, and {sum(pending.values())} runs wait", mend)
    elif not living:
        yield Finding("worker", "none is needed now; queueing a run starts one")
    if workspace.paused:
        yield Finding("queue", "paused", "run `workbench unpause`")
    logind = Path("/etc/systemd/logind.conf")
    kills = logind.is_file() and re.search(
        r"(?mi)^KillUserProcesses\s*=\s*(yes|true)", logind.read_text()
    )
    if kills and not Path("/var/lib/systemd/linger", getpass.getuser()).exists():
        mend = "run `loginctl enable-linger`, and the worker as a systemd user unit"
        yield Finding("worker", "this server ends your processes when you log out", mend)
