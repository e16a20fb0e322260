"""The `Job` that an experiment is given: the recorder, and the run's inputs."""

import platform
from collections.abc import Iterator
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from db import rows, runs
from db.lifecycle import Attempt
from db.models import Sample
from db.store import Record
from jobs import __version__
from jobs.data.conversation import Prompt
from jobs.data.hub import ModelSource, find_model
from jobs.data.prompts import read_prompts
from jobs.errors import WorkbenchError
from jobs.experiments import experiment
from jobs.experiments.settings import Settings, run_id
from jobs.plugins import Registry
from jobs.runtime import artifacts
from jobs.runtime.home import Home
from jobs.runtime.inputs import CORPUS, Snapshot, plugin_key
from jobs.runtime.recorder import Recorder

LIBRARIES = ("torch", "transformers")


class RunningJob(Recorder):
    def __init__(self, home: Home, attempt: Attempt, device: str) -> None:
        super().__init__(home, attempt)
        self.device, self.inputs = device, self.run["inputs"]
        self.today = datetime.fromtimestamp(self.run["created"], UTC).date()
        versions = {"python": platform.python_version(), "adversarial-workbench": __version__}
        self.provenance(
            versions=versions | {name: version(name) for name in LIBRARIES},
            seed=self.run["settings"]["seed"],
            revisions={
                name: revision
                for model, found in self.inputs["models"].items()
                for name, revision in ModelSource(**found).versions(model).items()
            },
            data={each["source"]: each["sha256"] for each in self.inputs["files"].values()},
        )

    def prompts(self, setting: str) -> list[Prompt]:
        if setting in self.inputs["files"]:
            return Snapshot.load(self.home, self.inputs["files"][setting]).prompts
        if setting not in self.run["settings"]:  # it is newer than the run, and has its default
            return read_prompts(getattr(self._settings(), setting)).prompts
        return [
            Prompt.from_record(sample)
            for sample in self.samples("result", self.run["settings"][setting])
        ]

    def corpus(self, source: str) -> list[str]:
        return Snapshot.load(self.home, self.inputs["files"][CORPUS + source]).records

    def template(self, setting: str) -> str | None:
        entry = self.inputs["files"].get(setting)
        return Snapshot.load(self.home, entry).records[0] if entry else None

    def model(self, name: str, classifier: bool = False) -> ModelSource:
        if run_id(name) is None:
            if name not in self.inputs["models"]:  # a rejudging of a run that loaded none
                raise WorkbenchError(f"the stored replies won't do, and this run can't load {name}")
            source = ModelSource(**self.inputs["models"][name])
            source.check_unchanged()
            return source
        # A run's model may not have existed to be checked when this run was queued.
        settings = self._settings()
        folder = artifacts.folder_of(self.home, name, classifier)
        source, config = find_model(str(folder), getattr(settings, "trust_remote_code", False))
        settings.check_model(name, config)
        theirs = runs.get(self.store, run_id(name) or 0)["inputs"]["models"]
        if source.base in theirs:
            ModelSource(**theirs[source.base]).check_unchanged()
        return source

    def _settings(self) -> Settings:
        return experiment(self.run["kind"]).settings.parse(self.run["settings"])

    def method[Method](self, registry: Registry[Method], name: str, *arguments: Any) -> Method:
        if name in registry.built_in:
            return registry.get(name, *arguments)
        stored = Snapshot.load(self.home, self.inputs["files"][plugin_key(registry, name)])
        return registry.get(stored.plugin.load(), *arguments)

    def samples(self, role: str | None = None, of: str | None = None) -> Iterator[Record]:
        self.flush()
        return rows.scan(self.store, Sample, run_id(of) or self.attempt.run, role=role)
