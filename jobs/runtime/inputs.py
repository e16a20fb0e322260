"""Prompts, corpora and plug-ins as they were when a run was queued, stored under their hash."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from db import runs
from db.store import Store
from jobs.data import corpora, prompts
from jobs.data.chat_templates import read_template
from jobs.data.conversation import Prompt
from jobs.errors import UsageError
from jobs.files import atomic_write
from jobs.plugins import IMPORTED, Plugin, Registry
from jobs.runtime.home import Home

CORPUS = "corpus "  # with its source, a corpus's key among a run's files
TEMPLATE = "chat_template"


def plugin_key(registry: Registry[Any], name: str) -> str:
    """Among a run's files."""
    return f"{registry.noun} {name}"


def imported_entry(store: Store, source: str) -> dict[str, Any]:
    digest = source.removeprefix(IMPORTED).partition("/")[0]
    for inputs in runs.with_input(store, digest):
        for entry in inputs["files"].values():
            if entry["source"] == source and entry["stored"].startswith(digest):
                return dict(entry)
    raise UsageError(f"{source} is no file of an imported run that is still here")


@dataclass(frozen=True)
class Snapshot:
    """A file is kept as it was read, so a later release's reader changes no queued run."""

    records: list[Any]
    data: bytes
    entry: dict[str, Any]  # for the run's `inputs`
    skipped: list[str]

    @classmethod
    def of_prompts(
        cls, source: str, as_targets: bool, columns: tuple[str, ...] = (), as_attacks: bool = False
    ) -> "Snapshot":
        read = prompts.read_prompts(
            source, columns=columns, as_targets=as_targets, as_attacks=as_attacks
        )
        records = [prompt.as_record() for prompt in read.prompts]
        snapshot = cls._of(source, prompts.locate(source).read_bytes(), records, read.skipped)
        if columns:
            snapshot.entry["columns"] = list(columns)
        return snapshot

    @classmethod
    def of_corpus(cls, source: str) -> "Snapshot":
        read = corpora.read_corpus(source)
        return cls._of(source, corpora.locate(source).read_bytes(), read.lines, read.skipped)

    @classmethod
    def of_template(cls, source: str, setting: str) -> "Snapshot":
        text = read_template(source, setting)
        return cls._of(source, text.encode(), [text], [])

    @classmethod
    def of_plugin(cls, registry: Registry[Any], name: str) -> "Snapshot":
        plugin = registry.find(name)
        identity = plugin.source or f"{plugin.module}:{plugin.attribute} {plugin.version}"
        return cls._of(name, identity.encode(), [vars(plugin)], [])

    @classmethod
    def _of(cls, source: str, raw: bytes, records: list[Any], skipped: list[str]) -> "Snapshot":
        data = json.dumps(records).encode()
        entry = {
            "source": source,
            "sha256": hashlib.sha256(raw).hexdigest(),
            "stored": hashlib.sha256(data).hexdigest(),
        }
        return cls(records, data, entry, skipped)

    @classmethod
    def load(cls, home: Home, entry: dict[str, Any]) -> "Snapshot":
        data = (home.inputs / entry["stored"]).read_bytes()
        return cls(json.loads(data), data, entry, [])

    @classmethod
    def imported(cls, home: Home, source: str) -> "Snapshot":
        """A file of an imported run's sender, as that run read it."""
        return cls.load(home, imported_entry(home.store, source))

    @cached_property
    def prompts(self) -> list[Prompt]:
        return [Prompt.from_record(record) for record in self.records]

    @property
    def plugin(self) -> Plugin:
        return Plugin(**self.records[0])

    def store(self, home: Home) -> None:
        """Call within the write that adds the run, so that no delete takes the file in between."""
        path = home.inputs / self.entry["stored"]
        if not path.exists():
            atomic_write(path, lambda partial: partial.write_bytes(self.data))
