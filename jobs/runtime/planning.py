"""Turning requests into runs, and checking all that can be known before they start."""

import math
import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from typing import Any

from db import runs
from db.store import Record
from jobs import plugins
from jobs.data.columns import ColumnMap
from jobs.data.hub import ModelSource, find_model
from jobs.errors import UsageError, WorkbenchError
from jobs.experiments import experiment
from jobs.experiments.settings import RUN, Names, Settings, run_id
from jobs.plugins import IMPORTED
from jobs.runtime.artifacts import DETECTOR, artifact_name
from jobs.runtime.home import Home
from jobs.runtime.inputs import CORPUS, TEMPLATE, Snapshot, plugin_key
from jobs.runtime.plugin_check import check_plugin
from jobs.runtime.requests import MAX_RUNS, Request


@dataclass(eq=False)
class Planned:
    """A run that has passed every check. Others refer to it as an object until it has an id."""

    request: Request
    label: str
    settings: dict[str, Any]
    links: "dict[str, Link]"  # settings that name a run of the same batch
    needs: "list[int | Planned]"
    snapshots: dict[str, Snapshot] = field(default_factory=dict)
    inputs: Record = field(default_factory=dict)
    inherited_files: Record = field(default_factory=dict)  # of the run whose settings it takes

    def record(self) -> Record:
        return {"kind": self.request.kind, "settings": self.settings, "inputs": self.inputs}


@dataclass(frozen=True)
class Link:
    """A reference to a run of the same batch."""

    run: Planned
    part: str  # "/NAME", or nothing

    def to(self, run: int) -> str:
        return f"{RUN}{run}{self.part}"


class Planner:
    def __init__(self, home: Home) -> None:
        self.home = home
        self.named: dict[str, list[Planned]] = {}
        # A sweep reads each file, and looks up each model, once.
        self.prompts = self._reader(Snapshot.of_prompts)
        self.corpus = self._reader(Snapshot.of_corpus)
        self.template = self._reader(Snapshot.of_template)
        self.plugin = cache(Snapshot.of_plugin)
        self.find_model, self.fingerprinted = cache(find_model), cache(ModelSource.fingerprinted)
        self.checked: set[Hashable] = set()

    def _reader(self, read: Callable[..., Snapshot]) -> Callable[..., Snapshot]:
        def either(source: str, *options: Any) -> Snapshot:
            imported = source.startswith(IMPORTED)
            return Snapshot.imported(self.home, source) if imported else read(source, *options)

        return cache(either)

    def plan(self, requests: Sequence[Request]) -> list[Planned]:
        if plugins.importing:  # checking a plug-in imports it, which would never end
            raise UsageError(
                "a plug-in queues runs when it is imported: put that under "
                "`if __name__ == '__main__':`"
            )
        planned: list[Planned] = []
        for number, request in enumerate(requests, start=1):
            try:
                if request.name in self.named or request.name.isdigit():
                    raise UsageError("name: should be unlike any other, and not a number")
                own = self._expand(request, MAX_RUNS - len(planned))
            except WorkbenchError as error:
                if len(requests) == 1:
                    raise
                raise type(error)(f"run {request.name or number}: {error}") from None
            planned += own
            if request.name:
                self.named[request.name] = own
        return planned

    def _expand(self, request: Request, room: int) -> list[Planned]:
        """A run for each combination of swept values, and of the runs that its names stand for."""
        model = experiment(request.kind).settings
        if request.preset and request.preset not in model.PRESETS:
            raise UsageError(
                f"unknown preset {request.preset!r}: choose from {', '.join(model.PRESETS)}"
            )
        given = model.PRESETS.get(request.preset or "", {}) | request.settings
        axes = {key: [value] for key, value in given.items()} | request.sweep
        for key in filter(model.names, axes):
            axes[key] = [each for value in axes[key] for each in self._stands_for(value)]
        if (count := math.prod(map(len, axes.values()))) > room:
            raise UsageError(f"that makes {count:,} runs, and the limit is {MAX_RUNS:,} at once")
        after = [each for other in request.after for each in self._earlier(other)]
        varied = [key for key, values in axes.items() if len(values) > 1]
        planned = []
        for combination in product(*axes.values()):
            values = dict(zip(axes, combination, strict=True))
            shown = (values[key] for key in varied)
            notes = [
                v.run.label if isinstance(v, Link) else f"{k}={_shown(model, k, v)}"
                for k, v in zip(varied, shown, strict=True)
            ]
            label = " ".join(filter(None, [request.label or request.name, *notes]))
            planned.append(self._check(request, model, values, label, after))
        return planned

    def _stands_for(self, value: Any) -> list[Any]:
        name = value.removeprefix(RUN) if isinstance(value, str) and value.startswith(RUN) else "0"
        name, slash, part = (name, "", "") if name in self.named else name.partition("/")
        if name.isdigit():
            return [value]
        self._earlier(name)
        return [Link(run, slash + part) for run in self.named[name]]

    def _earlier(self, other: object) -> Sequence[int | Planned]:
        name = str(other).removeprefix(RUN)
        if name.isdecimal():
            return [runs.get(self.home.store, int(name))["id"]]
        if name not in self.named:
            raise UsageError(f"{name!r} is neither a run's id nor the name of an earlier run")
        return self.named[name]

    def _check(
        self,
        request: Request,
        model: type[Settings],
        values: dict[str, Any],
        label: str,
        after: list[int | Planned],
    ) -> Planned:
        links = {key: value for key, value in values.items() if isinstance(value, Link)}
        needs = [*after, *(link.run for link in links.values())]
        values = values | {key: link.to(0) for key, link in links.items()}
        sources = {}
        for key, value in values.items():
            for each in value if isinstance(value, list | tuple) else [value]:
                if (wanted := model.names(key)) and (run := run_id(each)) is not None:
                    own = links.get(key)
                    sources[key] = own.run.record() if own else runs.get(self.home.store, run)
                    needs += [] if own else [run]
                    _check_offer(key, each, wanted, sources[key]["kind"])
        parent, keys = model.inherited(values)
        if parent in sources:
            kind, theirs = sources[parent]["kind"], sources[parent]["settings"]
            # A setting may be newer than that run.
            known = theirs.keys() | experiment(kind).settings.model_fields.keys()
            if lacking := [key for key in keys if key not in known]:
                raise UsageError(f"{parent}: a {kind} run has no {lacking[0]} to pass on")
            typed = request.settings.keys() | request.sweep.keys()  # these win, and no preset does
            their_links = links[parent].run.links if parent in links else {}
            for key in (key for key in keys if key in theirs and key not in typed):
                values[key] = pinned(sources[parent]).get(key, theirs[key])
                if key in their_links:  # which has no id yet
                    links[key] = their_links[key]
                    needs.append(links[key].run)
                elif model.names(key) and (run := run_id(theirs[key])) is not None:
                    needs.append(runs.get(self.home.store, run)["id"])
        settings = model.parse(values)
        for name in settings.models():  # one may stand within another setting, as a guard's does
            if (run := run_id(name)) and run not in needs:
                needs.append(runs.get(self.home.store, run)["id"])
        planned = Planned(request, label, settings.model_dump(mode="json"), links, needs)
        if parent in sources and TEMPLATE not in typed:
            planned.inherited_files = sources[parent]["inputs"]["files"]
        self._read_inputs(planned, settings)
        return planned

    def _read_inputs(self, planned: Planned, settings: Settings) -> None:
        reuse = planned.request.reuse
        reused = runs.get(self.home.store, reuse)["inputs"] if reuse else {"files": {}}
        kept = reused["files"]
        self._read_prompts(planned, settings, kept)
        corpora = {source: self.corpus(source) for source in settings.corpora()}
        read = {key: each.prompts for key, each in planned.snapshots.items()}
        unseeded = settings.model_copy(update={"seed": 0})
        if new := unseeded not in self.checked:
            settings.check_prompts(read)
            settings.check_corpora({source: each.records for source, each in corpora.items()})
        planned.snapshots |= {CORPUS + source: each for source, each in corpora.items()}
        for setting, registry, name in settings.plugins():
            key = plugin_key(registry, name)
            # A judge is what `rejudge` replaces, so an edited one is read again.
            old = kept.get(key) if setting != "judge" and not reused.get("imported") else None
            if name.startswith(IMPORTED):
                raise UsageError(
                    f"{setting}: {plugins.label(name)} is code from an imported run's sender. Read "
                    f"it in {self.home.files}/runs/ID/plugins, and name it as your own to run it"
                )
            snapshot = Snapshot.load(self.home, old) if old else self.plugin(registry, name)
            if (key, snapshot.data) not in self.checked:
                check_plugin(self.home, setting, registry, snapshot.plugin)
                self.checked.add((key, snapshot.data))
            planned.snapshots[key] = snapshot
        sources = {}
        for name in (name for name in settings.models() if run_id(name) is None):
            if name.startswith(IMPORTED):
                raise UsageError(
                    f"the model {name.rpartition('/')[2]} was a folder of an imported run's "
                    "sender: name your own copy, or ask for an export with --models"
                )
            found, config = self.find_model(name, getattr(settings, "trust_remote_code", False))
            settings.check_model(name, config)
            sources[name] = self.fingerprinted(found)
        templates = self._read_templates(planned, settings, kept)
        if new:
            settings.check_chat(sources, templates, read)
            self.checked.add(unseeded)
        planned.inputs = {
            "files": {key: each.entry for key, each in planned.snapshots.items()},
            "models": {name: vars(source) for name, source in sources.items()},
            "needs_gpu": settings.needs_gpu(),
        }
        if settings.completes_replies:  # with the model as it was, which need not be here
            values = dict(settings)
            theirs = runs.get(self.home.store, run_id(values["replies"]) or 0)
            if source := theirs["inputs"]["models"].get(values["model"]):
                planned.inputs["models"][values["model"]] = source
            planned.inputs["needs_gpu"] |= not values["whole_replies"]

    def _read_prompts(self, planned: Planned, settings: Settings, kept: Record) -> None:
        mappable = {"columns", "judge"} <= type(settings).model_fields.keys()
        mapping: tuple[str, ...] = dict(settings)["columns"] if mappable else ()
        ColumnMap.parse(mapping)  # even where no file is read
        for key, source in settings.prompt_sources().items():
            mapped = mappable and key in ("prompts", "replay")
            columns, old = mapping if mapped else (), kept.get(key)
            if old and (old["source"], tuple(old.get("columns", ()))) == (source, columns):
                planned.snapshots[key] = Snapshot.load(self.home, old)
            elif run_id(source) is None:
                # A run that makes attacks starts from goals. Any other is given attacks.
                attacks = mapped and (key == "replay" or Names.PROMPTS not in settings.OFFERS)
                targets = settings.names(key) == Names.TARGETS
                planned.snapshots[key] = self.prompts(source, targets, columns, attacks)

    def _read_templates(self, planned: Planned, settings: Settings, kept: Record) -> dict[str, str]:
        """Their texts, by setting. A run that builds on another gets that one's chat template."""
        texts = {}
        for key, given in settings:
            if given and settings.names(key) == Names.TEMPLATE:
                old = (planned.inherited_files | kept).get(key) if key == TEMPLATE else None
                if old and old["source"] == given and (self.home.inputs / old["stored"]).exists():
                    planned.snapshots[key] = Snapshot.load(self.home, old)
                else:
                    planned.snapshots[key] = self.template(given, key)
                texts[key] = planned.snapshots[key].records[0]
        return texts


def pinned(run: Record) -> Record:
    """Of an imported run's settings, those that name hub models, with the sender's revisions."""
    if not run["inputs"].get("imported"):
        return {}
    models = run["inputs"]["models"]
    revisions = {k: ModelSource(**own).pinned for k, own in models.items() if own["revision"]}

    def pin(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(pin, value))
        staged = re.sub(r"(?<=:model=)[^:+]+", lambda m: revisions.get(m[0], m[0]), str(value))
        return revisions.get(staged, staged) if isinstance(value, str) else value

    known = experiment(run["kind"]).settings
    named = {k: v for k, v in run["settings"].items() if known.names(k) or known.registry(k)}
    return {name: pin(value) for name, value in named.items() if pin(value) != value}


def _shown(model: type[Settings], key: str, value: Any) -> str:
    """A swept value, in a run's label."""
    if not model.registry(key):
        return str(value)
    return ",".join(plugins.label(str(v)) for v in (value if isinstance(value, list) else [value]))


def _check_offer(key: str, reference: str, wanted: Names, kind: str) -> None:
    """Refuse a reference to something that a run of this kind won't make."""
    maker = experiment(kind).settings
    if wanted != Names.RUN and wanted not in maker.OFFERS:
        raise UsageError(f"{key}: a {kind} run makes no {wanted.name.lower()}")
    if wanted in (Names.MODEL, Names.CLASSIFIER):
        classifier = wanted == Names.CLASSIFIER
        suited = [name for name in maker.KEEPS if name.startswith(DETECTOR) == classifier]
        if artifact_name(reference, classifier) not in suited:
            raise UsageError(f"{key}: choose from a {kind} run's {', '.join(suited)}")
    elif "/" in reference:
        raise UsageError(f"{key}: should be {RUN} and the id of a run")
