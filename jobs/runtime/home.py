"""A workspace's folder and its database."""

import os
import socket
from functools import cached_property
from pathlib import Path

from db.store import StorageError, Store
from jobs.errors import UsageError
from jobs.files import private

HOME, DATABASE_URL = "WORKBENCH_HOME", "WORKBENCH_DATABASE_URL"
DATABASE, FILES = "workbench.db", "workbench-files"


def default_root() -> Path:
    if given := os.environ.get(HOME):
        return Path(given)
    from platformdirs import user_data_path

    return user_data_path("adversarial-workbench")


def host_name() -> str:
    return os.environ.get("WORKBENCH_HOST") or socket.gethostname()


class Home:
    def __init__(self, root: str | Path | None = None, url: str | None = None) -> None:
        self.root = Path(root or default_root()).expanduser().absolute()
        self.url = url or os.environ.get(DATABASE_URL) or None
        if self.url and not self.url.startswith(("postgres://", "postgresql://")):
            raise UsageError(f"{DATABASE_URL} should start with postgresql://")
        # A folder that holds other things keeps its mode. What we put there is private anyway.
        if not any(private(self.root).iterdir()):
            self.root.chmod(0o700)
        self.files = private(self.root / FILES)
        self.inputs = self.files / "inputs"
        self.models = self.files / "models"  # folders that came with imported runs
        self.store = self._open()

    def run_folder(self, run: int) -> Path:
        return self.files / "runs" / str(run)

    @cached_property
    def local(self) -> Path:
        """This host's own corner of a folder that several may share: locks and the worker's log."""
        return private(self.files / "hosts" / host_name())

    def environment(self) -> dict[str, str]:
        """For a process that is to use this workspace. A command line would show the URL to all."""
        return os.environ | {HOME: str(self.root), DATABASE_URL: self.url or ""}

    def _open(self) -> Store:
        # Two databases over one folder would give different runs the same files.
        file, marker = self.root / DATABASE, self.files / "uses-postgres"
        if self.url:
            if file.exists():
                raise StorageError(f"{self.root} is a SQLite workspace: unset {DATABASE_URL}")
            store = Store(self.url)
            marker.touch()
            return store
        if marker.exists():
            raise StorageError(f"{self.root} keeps its runs in Postgres: set {DATABASE_URL}")
        if not file.exists():
            file.touch(mode=0o600)
        return Store(file)
