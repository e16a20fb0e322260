"""A workspace's files: how much room they take, deleting a run's, and backing all up."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from db import backup, runs
from db.store import Record
from jobs.errors import UsageError
from jobs.files import private
from jobs.runtime.home import DATABASE, FILES, Home


def size_of(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):  # a running job prunes its checkpoints
                total += Path(parent, name).lstat().st_size
    return total


def workspace_size(home: Home) -> int:
    database = home.root / DATABASE
    return size_of(home.files) + (database.stat().st_size if database.exists() else 0)


def remove_files(home: Home, deleted: Sequence[Record]) -> None:
    """The folders of runs that were just deleted, and the inputs that no other run reads."""
    for run in deleted:
        shutil.rmtree(home.run_folder(run["id"]), ignore_errors=True)
    digests = {entry["stored"] for run in deleted for entry in run["inputs"]["files"].values()}
    named = str([run["inputs"]["models"] for run in deleted])
    models = [folder for folder in home.models.glob("*") if folder.name in named]
    with home.store.write():
        for digest in digests:
            if not runs.with_input(home.store, digest):
                (home.inputs / digest).unlink(missing_ok=True)
        for folder in models:
            if not runs.with_input(home.store, folder.name):
                shutil.rmtree(folder, ignore_errors=True)


def back_up(home: Home, destination: Path) -> Path:
    """Copy the workspace as it is at one moment. The copy is a SQLite workspace, paused."""
    destination = destination.expanduser().absolute()
    if destination.exists() and (not destination.is_dir() or any(destination.iterdir())):
        raise UsageError(f"{destination} exists already: name a new or empty folder")
    if destination.is_relative_to(home.files):
        raise UsageError(f"{destination} is inside the workspace's own files")
    destination.parent.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(prefix=".backup-", dir=destination.parent) as scratch,
        tempfile.TemporaryDirectory(prefix="pinned-", dir=home.files) as pinned,
    ):
        copy = private(Path(scratch, "copy"))
        # No stored file is ever changed in place, so a link keeps it, and runs wait only for that.
        with backup.snapshot(home.store, copy / DATABASE):
            for part in ("inputs", "models", "runs"):
                for file in (home.files / part).rglob("[!.]*"):
                    with suppress(FileNotFoundError):
                        if file.is_file():
                            link = Path(pinned, file.relative_to(home.files))
                            os.link(file, private(link.parent) / link.name)
        shutil.copytree(pinned, copy / FILES)
        (copy / DATABASE).chmod(0o600)
        copy.replace(destination)
    return destination
